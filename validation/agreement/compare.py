"""Print the largest differences from the stored output, as Markdown.

    python -m validation.agreement.compare [--details]

The exit status is 1 if any difference is past its limit.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np

from validation.agreement.cases import Case, stored_cases, stored_versions
from validation.agreement.datasets import why_missing
from validation.agreement.differences import Difference, differences
from validation.markdown import print_table

# The differences of a topic, each with its case.
Found = list[tuple[Case, Difference]]
APPROXIMATE = "Approximate figures of peers"


def _largest(every: list[Difference]) -> str:
    """Write the largest difference, and whether any is past its limit."""
    size = np.max([each.size for each in every])
    return f"{size:.2g}" + ("" if all(each.passes for each in every) else ", **missed**")


def _with_units(every: list[Difference]) -> str:
    """Write the largest absolute or relative difference, and the largest in each other unit."""
    by_unit = defaultdict(list)
    for each in every:
        by_unit["" if each.unit in ("absolute", "relative") else f" ({each.unit})"].append(each)
    return ", ".join(_largest(part) + unit for unit, part in by_unit.items())


def print_summary(by_topic: dict[str, Found]) -> None:
    """Print a row for each topic whose sources are exact."""
    rows = []
    for topic, found in by_topic.items():
        exact = [each for case, each in found if case.fit.get("method") != "adam"]
        adam = [each for case, each in found if case.fit.get("method") == "adam"]
        sources = ", ".join(dict.fromkeys(case.source.split(",")[0] for case, _ in found))
        if topic != APPROXIMATE:
            rows.append((topic, sources, len(exact), _with_units(exact), _with_units(adam)))
    header = ["Topic", "Against", "Comparisons", "Default solver", "Adam"]
    print_table("Largest differences", header, rows)


def print_details(topic: str, found: Found) -> None:
    """Print each source's largest difference in each figure."""
    groups = defaultdict(list)
    for case, each in found:
        groups[case.source, each.figure].append(each)
    rows = []
    for (source, figure), every in groups.items():
        limit = "none" if np.isinf(every[0].limit) else f"{every[0].limit:g}"
        rows.append((source, figure, len(every), _largest(every), every[0].unit, limit))
    print_table(topic, ["against", "figure", "cases", "largest difference", "unit", "limit"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--details", action="store_true", help="add a row for each figure")
    options = parser.parse_args()

    by_topic, skipped = defaultdict(list), set()
    for case in sorted(stored_cases(), key=lambda case: case.approximate):
        if reason := why_missing(case.model["data"]):
            skipped.add(reason)
        else:
            topic = APPROXIMATE if case.approximate else case.topic
            by_topic[topic] += [(case, each) for each in differences(case)]
    print_summary(by_topic)
    if options.details:
        for topic, found in by_topic.items():
            print_details(topic, found)
    print("Versions:", ", ".join(" ".join(pair) for pair in stored_versions().items()) + ".")
    for reason in sorted(skipped):
        print(f"Skipped: {reason}.")
    return int(not all(each.passes for found in by_topic.values() for _, each in found))


if __name__ == "__main__":
    sys.exit(main())
