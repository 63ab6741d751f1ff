"""What people from R and Stata type in a formula by habit, and what to write here."""

import re

from ordstat.exceptions import SpecificationWarning, warn

_HABITS = {
    r"\^": "Write a power as I(x**2).",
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


def split_at_bar(formula: str) -> tuple[str, str] | None:
    """Split ``"y ~ x | id"``, the way that fixest and lfe write fixed effects.

    Parameters
    ----------
    formula : str
        Any formula.

    Returns
    -------
    tuple of str or None
        What precedes and follows the first bar among the terms that is outside all brackets and
        quotes, if there is one.
    """
    depth, is_among_terms = 0, False
    for token in re.finditer(r"""'[^']*'|"[^"]*"|[][(){}~|]""", formula if "|" in formula else ""):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        is_among_terms |= token[0] == "~" and not depth
        if token[0] == "|" and is_among_terms and not depth:
            return formula[: token.start()].strip(), formula[token.end() :].strip()
    return None


def refuse_fixed_effects(formula: str) -> None:
    """Raise for ``"y ~ x | id"``, which patsy would read as the bitwise or of two columns.

    Parameters
    ----------
    formula : str
        Any formula.
    """
    if (parts := split_at_bar(formula)) is not None:
        raise ValueError(
            f"A bar outside brackets asks for fixed effects of {parts[1]}, which this model lacks. "
            f"Use feologit({formula!r}, data), from ordstat.formula.api. A random intercept is "
            f"written (1 | {parts[1]}), and a logical or I(a | b)."
        )
