"""Comparisons of every pair of a term's categories."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import MultiCompResult
from statsmodels.stats.multitest import multipletests

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.exceptions import NotEstimableWarning, SizeError, warn
from ordstat.margins.estimability import Aliases
from ordstat.options import listing, suggestion
from ordstat.results.parameters import SLOPE_KINDS, ParameterTable

_MAX_CELLS = 20_000_000


def t_test_pairwise(
    t_test: Callable,
    table: ParameterTable,
    design: Design,
    aliases: Aliases | None,
    term: str,
    method: str | list[str],
    alpha: float,
    labels: Sequence | None,
) -> MultiCompResult:
    """Test each later category against each earlier one; at each cut, if the term is freed."""
    term = _read_term(term, design)
    categories, columns = design.factors[term].categories or [], design.columns_of_terms()[term]
    if labels is not None and len(labels) != len(categories):
        raise ValueError(f"factor_labels needs {len(categories)} labels, one for each category.")
    if len(categories) ** 2 * table.size > 2 * _MAX_CELLS:
        raise SizeError(
            f"{term} has {len(categories):,} categories, which are too many to compare in pairs. "
            "Name some pairs in t_test."
        )
    coding = np.array([design.column(j, {term: np.arange(len(categories))}) for j in columns])
    own = [j for j in table.of_kind(*SLOPE_KINDS) if table.parameters[j].term == term]
    # A category at an end level has an infinite parameter of its own, whatever the coding.
    values = {
        f"{term}[T.{label_text(x)}]": np.arange(len(categories)) == j
        for j, x in enumerate(categories)
    }
    values |= {design.names[j]: row for j, row in zip(columns, coding, strict=True)}
    cuts: list = list(dict.fromkeys(cut for j in own if (cut := table.parameters[j].cut))) or [None]
    effects = np.zeros((len(categories), len(cuts), table.size))
    for j in own:
        name, cut = str(table.parameters[j].column), table.parameters[j].cut
        where = slice(None) if cut is None else [cuts.index(cut)]
        effects[:, where, j] = values[name.removesuffix(" (finite part)")][:, None]
    earlier, later = np.triu_indices(len(categories), 1)
    contrasts = (effects[later] - effects[earlier]).reshape(-1, table.size)
    texts = [label_text(each) for each in (categories if labels is None else labels)]
    names = [
        f"{texts[b]}-{texts[a]}" + ("" if cut is None else f"[{cut}]")
        for a, b in zip(earlier, later, strict=True)
        for cut in cuts
    ]
    with np.errstate(all="ignore"):
        frame = t_test(contrasts).summary_frame(xname=names, alpha=alpha)

    moves = dict(zip(columns, coding[:, later] - coding[:, earlier], strict=True))
    if aliases is None:  # Without the relations among columns, no omitted one is safe.
        fitted = {table.parameters[j].column for j in own}
        is_unknown = np.full(len(later), any(design.names[j] not in fitted for j in columns))
    else:
        is_unknown = aliases.are_broken_by(moves)
    is_unknown = is_unknown.repeat(len(cuts)) & ~contrasts[:, list(table.infinite)].any(axis=1)
    if is_unknown.any():
        frame[is_unknown] = np.nan
        unknown = listing(frame.index[is_unknown].tolist(), 5, str)
        warn(f"{unknown} cannot be estimated, as columns are collinear.", NotEstimableWarning)
    _add_adjusted(frame, [method] if isinstance(method, str) else method, alpha)
    return MultiCompResult(
        result_frame=frame,
        contrasts=contrasts,
        term=term,
        contrast_labels=names,
        term_encoding_matrix=coding.T,
    )


def _read_term(given: Any, design: Design) -> str:
    """Find a categorical main effect, by its name in the formula or by its variable's."""
    terms = [
        t
        for t in dict.fromkeys(design.terms)
        if t in design.factors and design.factors[t].categories
    ]
    spellings = {"".join(design.factors[term].expression.variables): term for term in terms}
    spellings |= {f"C({name})": term for name, term in spellings.items()}
    spellings = {
        "".join(name.split()): t for name, t in (spellings | {t: t for t in terms}).items()
    }
    if (term := spellings.get("".join(str(given).split()))) is None:
        raise ValueError(
            f"{given!r} is not a categorical term without interactions; those are "
            f"{listing(terms) or 'none'}.{suggestion(given, terms)} To compare the cells of an "
            "interaction, use average_prediction and its contrast."
        )
    return term


def _add_adjusted(frame: pd.DataFrame, methods: list[str], alpha: float) -> None:
    raw = frame.iloc[:, 3].to_numpy()
    for method in methods:
        adjusted, is_rejected = raw.copy(), np.zeros(len(raw), bool)
        if (is_tested := ~np.isnan(raw)).any():
            is_rejected[is_tested], adjusted[is_tested] = multipletests(
                raw[is_tested], alpha, method
            )[:2]
        frame[f"pvalue-{method}"], frame[f"reject-{method}"] = adjusted, is_rejected
