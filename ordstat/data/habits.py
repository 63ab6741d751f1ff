"""What people from R and Stata type in a formula by habit, and what to write here."""

import re

from ordstat.exceptions import SpecificationWarning, warn

_HABITS = {
    r"\^": "Write a power as I(x**2).",
    r"^\s*[01]\s*\|": 'There are no random effects; consider cov_type="cluster".',
    r"(?<![\w.])(log|log10|log2|exp|sqrt)\(": "Take it from NumPy, as in np.log(x).",
    r"(?<!\w)(factor|as\.factor|ordered)\(|^i\.": "Write C(x) for categories.",
    r"^c\.": "A numeric column needs no prefix.",
    r"(?<![\w.])offset\(": 'Pass offset="x" beside the formula.',
    r"(?<![\w.])(poly|ns)\(": "Write x + I(x**2), or the splines cr(x, df=3) or bs(x, df=4).",
    r"#": "Write an interaction as a*b or a:b.",
    r"^\.$": 'There is no dot; build the formula with " + ".join(columns).',
}


def remedy(code: str) -> str:
    """Return a sentence for a habit that shows in `code`, with a space before it, or "".

    Parameters
    ----------
    code : str
        A formula or expression that failed.

    Returns
    -------
    str
        To append to the message.
    """
    return next((f" {text}" for pattern, text in _HABITS.items() if re.search(pattern, code)), "")


def warn_of_bare_power(formula: str) -> None:
    """Warn of ``x**2`` outside any call, which patsy reads as just ``x``.

    Parameters
    ----------
    formula : str
        The whole formula.
    """
    outside, count = formula, 1
    while count:
        outside, count = re.subn(r"\([^()]*\)", "[]", outside)
    if found := re.search(r"(\w+)\s*\*\*\s*\d+", outside):
        warn(
            f"In a formula, {found[0]} means just {found[1]}. For the power, write I({found[0]}).",
            SpecificationWarning,
        )
