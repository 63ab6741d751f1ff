"""Linear restrictions on the parameters, as matrices."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ordstat.exceptions import SizeError
from ordstat.limits import MAX_BORDER_CELLS
from ordstat.options import listing


def read_restrictions(given: Any, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return R and q of ``R @ params = q``, from anything that statsmodels accepts."""
    texts = [given] if isinstance(given, str) else given
    is_text = isinstance(texts, list | tuple | pd.Index) and all(isinstance(t, str) for t in texts)
    used, aliases = list(range(len(names))), names
    if is_text and len(texts):
        # patsy's parser trips over names that begin with a bracket or an operator.
        used = [j for j, name in enumerate(names) if any(name in text for text in texts)] or [0]
        aliases = [f"\0{j}\0" for j in used]
        alias_of = {names[j]: alias for j, alias in zip(used, aliases, strict=True)}
        pattern = "|".join(map(_name_pattern, sorted(alias_of, key=len, reverse=True)))
        parsed = [re.sub(pattern, lambda found: alias_of[found[0]], text) for text in texts]
    try:
        found = patsy.DesignInfo(aliases).linear_constraint(
            parsed if aliases is not names else given
        )
    except (patsy.PatsyError, ValueError) as error:
        raise ValueError(
            f"The restriction {given!r} cannot be read: {getattr(error, 'message', error)}. The "
            f"{len(names)} parameters are {listing(names, 20)}."
        ) from None
    rows = np.zeros((len(found.coefs), len(names)))
    rows[:, used] = found.coefs
    return rows, found.constants[:, 0]


def _name_pattern(name: str) -> str:
    # A name that is a number, as a column called 0, is a number again after an operator.
    before = r"(?<![=*/] )(?<![=*/])" if name.isdecimal() else ""
    return rf"{before}(?<![\w.]){re.escape(name)}(?![\w.\[])"


def selecting(positions: Sequence[int] | np.ndarray, size: int) -> np.ndarray:
    """Return the rows that pick out these parameters."""
    if len(positions) * size > MAX_BORDER_CELLS:
        raise SizeError(
            f"This needs a matrix of {len(positions):,} by {size:,} parameters; the limit is "
            f"{MAX_BORDER_CELLS:,} cells. Ask about fewer parameters at once."
        )
    rows = np.zeros((len(positions), size))
    rows[np.arange(len(positions)), positions] = 1
    return rows
