"""Linear restrictions on the parameters: reading them, and testing them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from ordstat.exceptions import NotAvailableError
from ordstat.inference.hypotheses import ChiSquareTest, wald
from ordstat.linear.definition import Definition
from ordstat.linear.estimates import Estimates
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


def t_test(
    estimates: Estimates, rows: np.ndarray, values: np.ndarray, df: float
) -> ContrastResults:
    """Test each restriction on its own."""
    effect, errors = rows @ estimates.params, estimates.covariance.errors(rows)
    with np.errstate(all="ignore"):
        statistic = (effect - values) / errors
    shape = (1, 1) if len(rows) == 1 else (-1,)  # as statsmodels has them
    return ContrastResults(
        effect=effect,
        statistic=statistic.reshape(shape),
        sd=errors.reshape(shape),
        df_denom=df,
        distribution="norm",
    )


def joint_test(estimates: Estimates, rows: np.ndarray, values: Any = 0.0) -> ChiSquareTest:
    """Test the restrictions together."""
    root = estimates.covariance.project(rows)
    try:
        return wald(rows @ estimates.params - values, root)
    except NotAvailableError as error:
        raise NotAvailableError(f"The Wald test is not computable: {error}.") from None


def as_contrast(test: ChiSquareTest) -> ContrastResults:
    """Return a chi-square test in statsmodels' type."""
    return ContrastResults(
        chi2=test.statistic,
        statistic=test.statistic,
        df_denom=test.df,
        distribution="chi2",
        distargs=(test.df,),
    )


def selecting(positions: Sequence[int] | np.ndarray, size: int) -> np.ndarray:
    """Return the rows that pick out these parameters."""
    rows = np.zeros((len(positions), size))
    rows[np.arange(len(positions)), positions] = 1
    return rows


def term_positions(definition: Definition) -> dict[str, np.ndarray]:
    """Map each term, and each scale term, to its parameters."""
    layout, terms = definition.layout, {}
    for term, columns in definition.names.by_term(layout.columns).items():
        terms[term] = np.concatenate([layout.slope_positions[column] for column in columns])
    for position, column in enumerate(layout.scale, layout.scale_positions.start):
        name = f"scale[{definition.sample.designs['scale'].terms[column]}]"
        terms[name] = np.append(terms.get(name, []), position).astype(int)
    return terms


def term_tests(
    definition: Definition,
    estimates: Estimates,
    monotone: pd.DataFrame,
    skip_single: bool,
    extra: Sequence[tuple[str, Any]],
    combine: Sequence[str],
) -> WaldTestResults:
    """Test that each term has no effect at any cut. An ``mo()`` term has its own test."""
    terms, size = term_positions(definition), definition.layout.size
    groups = {term: where for term, where in terms.items() if len(where) > 1 or not skip_single}
    for word in combine:
        matching = [where for term, where in terms.items() if word in term]
        if not matching:
            raise ValueError(
                f"combine_terms has {word!r}, but the terms are {listing(list(terms))}."
            )
        groups[word] = np.concatenate(matching)
    tests = {name: joint_test(estimates, selecting(where, size)) for name, where in groups.items()}
    for term in monotone.index.intersection(list(tests)):
        tests[term] = tests[term]._replace(**monotone.loc[term, ["statistic", "pvalue"]])
    for name, given in extra:
        tests[name] = joint_test(estimates, *read_restrictions(given, definition.param_names))
    table = pd.DataFrame(tests.values(), list(tests), ["statistic", "pvalue", "df_constraint"])
    return WaldTestResults(None, "chi2", None, table=table)
