"""The losses, with their links and margins. `FAMILIES` lists them by the name that users give."""

from typing import Any

from ordstat.families.adjacent_category import AdjacentCategory
from ordstat.families.base import Family, Likelihood, Terms
from ordstat.families.continuation_ratio import BackwardContinuationRatio, ContinuationRatio
from ordstat.families.cumulative import CumulativeLink
from ordstat.families.links import LINKS
from ordstat.families.margins import MARGINS
from ordstat.families.threshold import AllThreshold, ImmediateThreshold

__all__ = [
    "FAMILIES",
    "LINKS",
    "MARGINS",
    "CumulativeLink",
    "Family",
    "Likelihood",
    "Terms",
    "make_family",
]

FAMILIES: dict[str, Any] = {
    "cumulative_link": CumulativeLink,
    "continuation_ratio": ContinuationRatio,
    "backward_continuation_ratio": BackwardContinuationRatio,
    "adjacent_category": AdjacentCategory,
    "all_threshold": AllThreshold,
    "immediate_threshold": ImmediateThreshold,
}


def make_family(loss: str, link: str, margin: str) -> Family:
    """Return the family that `loss` names, with whichever of the link and the margin it takes."""
    family = FAMILIES[loss]
    return family(LINKS[link] if family.option == "link" else MARGINS[margin])
