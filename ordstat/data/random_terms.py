"""Random terms in a formula, in lme4's syntax."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ordstat.data.patsy_adapter import Term, parse_formula

_QUOTED = r"""'[^']*'|"[^"]*\""""
_TOKENS = re.compile(rf"{_QUOTED}|\|\|?|[][(){{}}~+:/]")
_NAME = rf"[^\W\d][\w.]*|Q\(\s*(?:{_QUOTED})\s*\)"
_VARIABLE = rf"(?:C\(\s*(?:{_NAME})\s*\)|{_NAME})"
_GROUPING = re.compile(rf"{_VARIABLE}(?:\s*[:/]\s*{_VARIABLE})*")


class WrittenTerm(NamedTuple):
    """A random term as the formula has it: effects for each combination of some `variables`."""

    slopes: tuple[Term, ...]
    has_intercept: bool
    is_correlated: bool
    variables: tuple[str, ...]


def split_random_terms(formula: str) -> tuple[str, list[WrittenTerm]]:
    """Take the random terms out of a formula.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + (1 + x | school/class)"``.

    Returns
    -------
    fixed : str
        The formula without them.
    terms : list of WrittenTerm
        One for each level of a nested grouping.
    """
    if not isinstance(formula, str) or "|" not in formula:
        return formula, []
    fixed, terms, position = "", [], 0
    for start, bar, end in _bars_in_brackets(formula):
        effects, grouping = formula[start + 1 : bar.start()], formula[bar.end() : end].strip()
        text, before, after = formula[start : end + 1], formula[:start], formula[end + 1 :]
        if not _GROUPING.fullmatch(grouping):
            if re.match(r"\s*([01]|-\s*1)\s*(\+|$)", effects):
                raise ValueError(
                    f"The groups of {text} must be column names, joined by : or /. Compute "
                    "anything else as a column, and give each crossed factor its own term."
                )
            continue  # a logical or
        if before.rstrip()[-1] not in "~+" or after.lstrip()[:1] not in "+-":
            raise ValueError(f"The random term {text} can only be added to the others, with +.")
        fixed, position = f"{fixed}{formula[position:start]}1", end + 1
        slopes, has_intercept = _effects(effects, text)
        terms += [
            WrittenTerm(slopes, has_intercept, bar[0] == "|", variables)
            for variables in _groupings(grouping)
        ]
    return fixed + formula[position:], terms


def refuse_random_terms(formula: str) -> None:
    """Raise if a formula has random terms, which patsy would read as a logical or.

    Parameters
    ----------
    formula : str
        That of a model without random effects.
    """
    if terms := split_random_terms(formula)[1]:
        raise ValueError(
            f"{formula!r} has random effects for {':'.join(terms[0].variables)}, which this "
            "model lacks. Use ordstat.formula.api.ordinal, or MixedOrdinalModel.from_formula, with "
            "them in the main formula. A logical or is written I(a | b)."
        )


def _bars_in_brackets(formula: str) -> Iterator[tuple[int, re.Match, int]]:
    """Yield each outermost bracket among the terms that holds a bar, and is not a call's."""
    depth, start, bar, is_among_terms = 0, 0, None, False
    for token in _TOKENS.finditer(formula):
        if token[0] in "([{":
            start, bar = (start, bar) if depth else (token.start(), None)
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
            is_call = re.search(r"[\w)\]]\s*$", formula[:start])
            if not depth and bar and is_among_terms and token[0] == ")" and not is_call:
                yield start, bar, token.start()
        elif token[0][0] == "|" and depth == 1:
            bar = token
        is_among_terms |= token[0] == "~" and not depth


def _effects(effects: str, text: str) -> tuple[tuple[Term, ...], bool]:
    if not effects.strip():
        raise ValueError(f"The random term {text} has no effects. An intercept is written 1.")
    parts = [part.strip() for part in _split(effects, "+")]
    has_intercept = not any(part == "0" or re.search(r"-\s*1$", part) for part in parts)
    slopes = parse_formula(f"~ {effects}")[1]
    if not (slopes or has_intercept):
        raise ValueError(f"The random term {text} has no effects. An intercept is written 1.")
    return slopes, has_intercept


def _groupings(grouping: str) -> Iterator[tuple[str, ...]]:
    """Yield ``a``, and then ``a:b``, for ``a/b``."""
    variables: list[str] = []
    for level in _split(grouping, "/"):
        for code in _split(level, ":"):
            code = re.sub(r"^C\((.*)\)$", r"\1", code.strip()).strip()
            variables.append(code[2:-1].strip()[1:-1] if code.startswith("Q(") else code)
        yield tuple(dict.fromkeys(variables))


def _split(text: str, separator: str) -> Iterator[str]:
    """Split at the separators that are outside brackets and quotes."""
    depth = start = 0
    for token in _TOKENS.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == separator and not depth:
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]
