"""Laying out the columns of estimates, and what goes under them."""

import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import Results
from statsmodels.base.wrapper import ResultsWrapper

from ordstat.data.columns import label_text
from ordstat.exceptions import NotAvailableError
from ordstat.linear.definition import SPOILED_BY_SELECTION
from ordstat.margins.table import MarginsTable
from ordstat.options import choose, flag, proportion, reject_unknown
from ordstat.report import FrameSummary, probability
from ordstat.results.parametric import ParametricResults
from ordstat.tables import columns as sources
from ordstat.tables.columns import STATISTICS, Column
from ordstat.tables.names import Labeller, Row, line_up, order_rows

_BLOCKS = {"": 0, "scale": 1, "cut": 2}
_LEGENDS = {
    "se": "Standard errors in parentheses.",
    "ci": "{:.10g}% confidence intervals in brackets.",
    "z": "z or t statistics in parentheses.",
    "t": "z or t statistics in parentheses.",
    "p": "p-values in parentheses.",
}


def summary_col(
    results: Any,
    *,
    model_names: Sequence[str] | None = None,
    exponentiate: bool | Sequence[bool] = False,
    statistic: str | None = "se",
    stars: bool | Sequence[float] = True,
    alpha: float = 0.05,
    float_format: str | None = None,
    info_dict: Mapping[str, Callable[[Any], Any]] | None = None,
    regressor_order: Sequence[str] = (),
    drop_omitted: bool = False,
    labels: Mapping[Any, str] | None = None,
    across: str | None = None,
    title: str = "",
    **unknown: Any,
) -> FrameSummary:
    """Tabulate fits and margins side by side, as statsmodels' ``summary_col`` does for fits.

    A freed column's slopes stand beside its shared slope, and an ``mo()`` term has its total effect
    in place of its steps. Scale terms, cut points and random effects follow. The notes say if a
    fit crosses, is penalised or did not converge.

    Parameters
    ----------
    results : results, table of margins, or a list or dict of them
        The fits can be plain, mixed, fixed-effects or pooled ones, or statsmodels' own. The keys
        of a dict are the column headings.
    model_names : list of str, optional
        The column headings; by default "(1)", "(2)" and so on.
    exponentiate : bool or list of bool, default False
        Show the slopes of every fit, or of some, as odds ratios. This needs the logit link. Their
        errors come from the delta method, and their tests are those of the slopes. Other
        parameters and margins stay as they are.
    statistic : {"se", "ci", "z", "p"} or None, default "se"
        What stands under each estimate.
    stars : bool or list of float, default True
        An estimate gets a star for each of these that its p-value is below. True stands for 0.1,
        0.05 and 0.01.
    alpha : float, default 0.05
        Each interval covers ``1 - alpha``.
    float_format : str, optional
        Such as "%.3f". By default four decimals, with an exponent for a figure that those would
        show as 0.
    info_dict : dict of str to callable, optional
        The rows under the estimates, each a function of a fit. By default the observations, groups,
        clusters, log-likelihood, pseudo-R2, AIC, BIC and covariance type, where a fit has them.
    regressor_order : list of str, optional
        Parameters to put first. A term as the formula has it, or its variable, stands for all its
        parameters, and "cut" for all the cut points.
    drop_omitted : bool, default False
        Show only those of `regressor_order`.
    labels : dict, optional
        Text to print for variables, terms, categories such as ``"sex[female]"``, levels of the
        outcome, or whole parameters. A label is also used inside interactions, scale terms,
        random effects and margins. Those that the table has no use for are ignored, unless they
        look misspelt.
    across : str, optional
        A dimension of the margins, such as ``"level"``, whose values get a column each.
    title : str, optional
        Printed above the table.
    **unknown
        Refused, with the nearest known keyword.

    Returns
    -------
    Summary
        It renders as text, HTML, LaTeX, CSV, Markdown and Word, with labels kept as text. Its
        ``tables`` are DataFrames of text: the estimates, and any rows under them.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> from ordstat.formula.api import ologit, oprobit
    >>> anes = sm.datasets.anes96.load_pandas().data
    >>> fits = [model("PID ~ selfLR", anes).fit() for model in (ologit, oprobit)]
    >>> summary_col(fits).tables[1].loc["Observations"].tolist()
    ['944', '944']
    """
    reject_unknown(unknown, summary_col)
    given, names = _read_results(results, model_names)
    style = _Style.read(statistic, stars, float_format, proportion("alpha", alpha))
    are_exponentiated = exponentiate if np.ndim(exponentiate) else [exponentiate] * len(given)
    if len(are_exponentiated) != len(given):  # type: ignore[arg-type]
        raise ValueError(f"exponentiate needs one value for each of the {len(given)} result(s).")
    if across is not None:
        across = _read_dimension(across, given)
    labeller, columns, headings = Labeller({} if labels is None else labels), [], []
    under, notes = [], defaultdict(list)
    for result, name, flagged in zip(given, names, are_exponentiated, strict=True):  # type: ignore[arg-type]
        own = _columns_of(result, alpha, flag("exponentiate", flagged), across)
        columns += own
        for column in own:
            part = [labeller.place(*column.part, is_heading=True)] if column.part else []
            is_alone = part and names == ["(1)"]
            headings.append(" ".join(part if is_alone else [name, *part]))
            under.append(_statistics(result, column, info_dict, labeller))
        listed = _listed_names(result)
        for note in dict.fromkeys(own[0].notes):
            notes[labeller.note(note, listed)].append(name)
    if style.statistic and all(np.isnan(column.figures[:, 1]).all() for column in columns):
        if not any(SPOILED_BY_SELECTION in note for note in notes):  # for which there is no remedy
            raise NotAvailableError(
                f"No result has standard errors. {' '.join(notes)} For the estimates alone, pass "
                "statistic=None."
            )
        style = _Style.read(None, False, float_format, alpha)

    _line_up(columns)
    every = _in_order(columns)
    wanted = [regressor_order] if isinstance(regressor_order, str) else regressor_order
    rows = order_rows(every, list(map(label_text, wanted)), flag("drop_omitted", drop_omitted))
    # Each estimate has its statistic in an unnamed row below it.
    stubs = [text for row in rows for text in (labeller.row(row), "")[: style.n_lines]]
    fits = (each for each in given if not isinstance(each, MarginsTable))
    labeller.refuse_misspelt(every, (str(fit.model.endog_names) for fit in fits))
    cells = np.array([style.cells(column, rows) for column in columns], object).T
    statistics = pd.DataFrame(under, headings, list(STATISTICS if info_dict is None else info_dict))
    statistics = statistics.T.dropna(how="all").fillna("")
    frames = [pd.DataFrame(cells, stubs, headings), *([statistics] if len(statistics) else [])]
    footnotes = [
        note if len(owners) == len(given) else f"{' and '.join(owners)}: {note}"
        for note, owners in notes.items()
    ]
    return FrameSummary(title, frames, list(filter(None, [style.legend(columns), *footnotes])))


def _read_results(results: Any, model_names: Any) -> tuple[list, list[str]]:
    if isinstance(results, Mapping):
        results, model_names = list(results.values()), model_names or list(results)
    given = list(results) if isinstance(results, list | tuple) else [results]
    if not given or not all(isinstance(x, Results | ResultsWrapper | MarginsTable) for x in given):
        raise TypeError(
            "results must be one or more fitted results that have coefficients, of this package or "
            "of statsmodels, or tables of margins."
        )
    if model_names is None:
        return given, [f"({j + 1})" for j in range(len(given))]
    names = [model_names] if isinstance(model_names, str) else list(map(str, model_names))
    if len(names) != len(given):
        raise ValueError(f"model_names has {len(names)} name(s), for {len(given)} result(s).")
    return given, names


def _read_dimension(across: str, given: list) -> str:
    tables = [each for each in given if isinstance(each, MarginsTable)]
    if not tables:
        raise ValueError("across spreads a table of margins over columns, and results has none.")
    return choose("across", across, dict.fromkeys(x for table in tables for x in table.dimensions))


def _columns_of(result: Any, alpha: float, exponentiate: bool, across: str | None) -> list[Column]:
    if isinstance(result, MarginsTable):
        return sources.of_margins(result, alpha, across)
    tabulate = sources.of_fit if isinstance(result, ParametricResults) else sources.of_statsmodels
    return [tabulate(result, alpha, exponentiate)]


def _listed_names(result: Any) -> list[str]:
    """Return the names that the notes on a table of margins may list."""
    if not isinstance(result, MarginsTable):
        return []
    effects = result.rows.unique("variable") if "variable" in result.rows.names else ()
    return [*result.dimensions, *map(str, effects)]


def _line_up(columns: Sequence[Column]) -> None:
    """Give one row to figures that the columns name in different ways."""
    of_fits, of_margins = (
        [row for column in columns if column.is_fit == is_fit for row in column.rows]
        for is_fit in (True, False)
    )
    same = line_up(of_fits, of_margins)
    for column in columns:
        column.rows = [same.get(row, row) for row in column.rows]


def _in_order(columns: Sequence[Column]) -> list[Row]:
    """List every row once, by block, with each design column's rows together."""
    rows = {row.name: row for column in columns for row in column.rows}.values()
    first_seen: dict[tuple, int] = {}

    def place(row: Row) -> tuple[int, int, bool]:
        block = _BLOCKS.get(row.head, len(_BLOCKS))
        subject = (block, () if row.head else row.columns)
        return block, first_seen.setdefault(subject, len(first_seen)), bool(row.cut or row.place)

    return sorted(rows, key=place)


def _statistics(
    result: Any, column: Column, info_dict: Mapping | None, labeller: Labeller
) -> dict[str, str]:
    if info_dict is None:
        return {
            name: labeller.counts(show(column.statistics[key]))
            for name, (key, _, show) in STATISTICS.items()
            if key in column.statistics
        }
    if isinstance(result, MarginsTable):
        return {}
    return {name: str(function(result)) for name, function in info_dict.items()}


@dataclass(frozen=True)
class _Style:
    """How an estimate and what stands under it are written. `stars` has falling p-values."""

    statistic: str | None
    stars: list[float]
    float_format: str | None
    alpha: float

    @classmethod
    def read(cls, statistic: Any, stars: Any, float_format: Any, alpha: float) -> "_Style":
        if np.ndim(stars) or isinstance(stars, float):
            stars = sorted({proportion("Each of stars", p) for p in np.ravel(stars).tolist()})[::-1]
        elif isinstance(stars, numbers.Integral | np.bool_):
            stars = [0.1, 0.05, 0.01] if flag("stars", stars) else []
        else:
            raise ValueError(f"stars must be True, False or a list of p-values, not {stars!r}.")
        try:
            float(("%f" if float_format is None else float_format) % 1.0)
        except (TypeError, ValueError):
            raise ValueError(f'float_format must be like "%.3f", not {float_format!r}.') from None
        return cls(
            statistic and choose("statistic", statistic, _LEGENDS), stars, float_format, alpha
        )

    @property
    def n_lines(self) -> int:
        return 2 if self.statistic else 1

    def legend(self, columns: Sequence[Column]) -> str:
        parts = [_LEGENDS[self.statistic].format(100 * (1 - self.alpha))] if self.statistic else []
        if self.stars and not all(np.isnan(column.figures[:, 3]).all() for column in columns):
            parts.append(
                ", ".join(f"{'*' * n} p < {p:g}" for n, p in enumerate(self.stars, 1)) + "."
            )
        return " ".join(parts)

    def cells(self, column: Column, rows: Sequence[Row]) -> list[str]:
        figures = {r.name: x for r, x in zip(column.rows, column.figures.tolist(), strict=True)}
        pairs = (self._pair(*figures[r.name]) if r.name in figures else ("", "") for r in rows)
        return [cell for pair in pairs for cell in pair[: self.n_lines]]

    def _number(self, value: float) -> str:
        if self.float_format:
            text = self.float_format % value
            return text if float(text) else self.float_format % 0  # never "-0.000"
        return f"{value:.2e}" if 0 < abs(value) < 1e-4 or abs(value) >= 1e7 else f"{value:z.4f}"

    def _pair(
        self, estimate: float, error: float, ratio: float, p: float, lower: float, upper: float
    ) -> tuple[str, str]:
        if math.isnan(estimate):
            return "n/a", ""
        # An infinite or tied slope has nothing under it.
        if self.statistic == "ci":
            shown, below = lower, f"[{self._number(lower)}, {self._number(upper)}]"
        elif self.statistic == "p":
            shown, below = p, f"({probability(p)})"
        elif self.statistic == "se":
            shown, below = error, f"({self._number(error)})"
        else:
            shown, below = ratio, f"({ratio:z.2f})"
        stars = "*" * sum(p < threshold for threshold in self.stars)
        return self._number(estimate) + stars, "" if math.isnan(shown) else below
