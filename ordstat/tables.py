"""Several fits side by side."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from statsmodels.base.model import Results
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.iolib import summary2

from ordstat.options import flag, listing, suggestion
from ordstat.report import FrameSummary, count
from ordstat.results.parametric import ParametricResults

# Each row's key among our table statistics, its attribute in statsmodels' results, and its format.
_STATISTICS: dict[str, tuple[str, str, Callable[[Any], str]]] = {
    "Observations": ("N", "nobs", count),
    "Groups": ("groups", "n_groups", str),
    "Log-likelihood": ("ll", "llf", "{:.2f}".format),
    "Pseudo R2": ("pseudo_r2", "prsquared", "{:z.3f}".format),
    "AIC": ("aic", "aic", "{:.2f}".format),
    "BIC": ("bic", "bic", "{:.2f}".format),
    "Covariance": ("se_type", "cov_type", str),
}
_BLOCKS = {"shared": 0, "freed": 0, "scale": 1, "cut": 2}


def summary_col(
    results: Any,
    *,
    model_names: Sequence[str] | None = None,
    float_format: str | None = None,
    stars: bool = True,
    info_dict: Mapping[str, Callable[[Any], Any]] | None = None,
    regressor_order: Sequence[str] = (),
    drop_omitted: bool = False,
    labels: Mapping[str, str] | None = None,
    title: str = "",
) -> FrameSummary:
    """Tabulate fits side by side, as statsmodels' ``summary_col`` does, keeping labels as text.

    A freed column's slopes stand beside its shared slope, and the cut points come last. The
    notes say if a fit crosses, is penalised or did not converge.

    Parameters
    ----------
    results : results or list of results
        Of :class:`GeneralizedOrdinalModel`, or of statsmodels' models.
    model_names : list of str, optional
        The column headings; by default "(1)", "(2)" and so on.
    float_format : str, optional
        For the estimates and their standard errors, such as "%.3f". By default four decimals,
        with an exponent for a figure that those would show as 0.
    stars : bool, default True
        Mark the estimates with p below 0.1, 0.05 and 0.01.
    info_dict : dict of str to callable, optional
        The rows under the estimates, each a function of a result. By default the observations,
        log-likelihood, pseudo-R2, AIC, BIC and covariance type, where a fit has them.
    regressor_order : list of str, optional
        Parameters to put first. A column's name stands for all its slopes, and "cut" for all
        the cut points.
    drop_omitted : bool, default False
        Show only those of `regressor_order`.
    labels : dict of str to str, optional
        Names to print for parameters, or for a column in all its slopes.
    title : str, optional
        Printed above the table.

    Returns
    -------
    Summary
        It renders as text, HTML, LaTeX and CSV. Its ``tables`` are two DataFrames of text: the
        estimates, and the rows under them.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> from ordstat.formula.api import ologit, oprobit
    >>> anes = sm.datasets.anes96.load_pandas().data
    >>> fits = [model("PID ~ selfLR", anes).fit() for model in (ologit, oprobit)]
    >>> summary_col(fits).tables[1].loc["Observations"].tolist()
    ['944', '944']
    """
    fits = list(results) if isinstance(results, list | tuple) else [results]
    if not fits or not all(isinstance(fit, Results | ResultsWrapper) for fit in fits):
        raise TypeError(
            "results must be one or more fitted results of GeneralizedOrdinalModel or of "
            "statsmodels' models."
        )
    names = [f"({j + 1})" for j in range(len(fits))] if model_names is None else list(model_names)
    if len(names) != len(fits):
        raise ValueError(f"model_names has {len(names)} name(s), for {len(fits)} result(s).")
    columns, labels = _columns_of_parameters(fits), labels or {}
    _require_known("labels", list(labels), columns)
    order = _order(columns, regressor_order, flag("drop_omitted", drop_omitted))

    table = summary2.summary_col(
        fits,
        float_format=float_format or "%.17e",
        stars=flag("stars", stars),
        regressor_order=order,
        include_r2=False,
    ).tables[0]
    # Each estimate has its standard error in an unnamed row below it.
    estimates = table.iloc[: 2 * len(order)].set_axis(names, axis=1)
    estimates = estimates if float_format else estimates.map(_rounded)
    estimates = estimates.replace("(nan)", "")  # An infinite or tied slope has no error.
    estimates.index = [name and _label(name, labels) for name in estimates.index]

    under = [_statistics(fit, info_dict) for fit in fits]
    statistics = pd.DataFrame(under, names, list(_STATISTICS if info_dict is None else info_dict))
    statistics = statistics.T.dropna(how="all").fillna("")

    notes = ["Standard errors in parentheses."]
    notes[0] += " * p < 0.1, ** p < 0.05, *** p < 0.01." if stars else ""
    for name, fit in zip(names, fits, strict=True):
        if isinstance(fit, ParametricResults):
            notes += [f"{name}: {note}" for note in fit.caveats]
    return FrameSummary(title, [estimates, statistics] if len(statistics) else [estimates], notes)


def _columns_of_parameters(fits: list) -> dict[str, str]:
    """Map each parameter, in the table's order, to its name without the cut."""
    found: dict[str, tuple[int, str]] = {}
    for fit in fits:
        if isinstance(fit, ParametricResults):
            for name, kind, *_, cut in fit.parameter_table.parameters:
                column = name if cut is None else name.removesuffix(f"[{cut}]")
                found.setdefault(name, (_BLOCKS.get(kind, len(_BLOCKS)), column))
        else:
            found |= {name: (0, name) for name in fit.model.data.param_names}
    first_seen = {group: place for place, group in enumerate(dict.fromkeys(found.values()))}

    def place(name: str) -> tuple[int, int, bool]:
        block, column = found[name]
        return block, first_seen[block, column], name != column

    return {name: found[name][1] for name in sorted(found, key=place)}


def _stands_for(given: str, name: str) -> bool:
    """Tell whether `given` is the parameter's name, or that name before one of its brackets."""
    return name == given or name.startswith(given + "[")


def _require_known(argument: str, names: Sequence[str], columns: dict[str, str]) -> None:
    if unknown := [n for n in names if not any(_stands_for(n, name) for name in columns)]:
        hint = suggestion(unknown[0], {*columns, *columns.values()})
        raise ValueError(f"{argument} has {listing(unknown)}, which no result has.{hint}")


def _order(columns: dict[str, str], wanted: Sequence[str], drop_omitted: bool) -> list[str]:
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    _require_known("regressor_order", wanted, columns)
    if drop_omitted and not wanted:
        raise ValueError("drop_omitted needs regressor_order, the parameters to keep.")
    first = [name for each in wanted for name in columns if _stands_for(each, name)]
    return list(dict.fromkeys(first if drop_omitted else [*first, *columns]))


def _rounded(cell: str) -> str:
    """Round the figure in a cell, leaving its stars or brackets."""

    def shorten(match: re.Match) -> str:
        value = float(match[0])
        return f"{value:.2e}" if 0 < abs(value) < 1e-4 else f"{value:z.4f}"

    return re.sub(r"-?\d\.\d+e[-+]\d+", shorten, cell)


def _label(name: str, labels: Mapping[str, str]) -> str:
    given = max((each for each in labels if _stands_for(each, name)), key=len, default=None)
    return name if given is None else f"{labels[given]} {name.removeprefix(given)}".rstrip()


def _statistics(fit: Any, info_dict: Mapping[str, Callable[[Any], Any]] | None) -> dict[str, str]:
    if info_dict is not None:
        return {name: str(function(fit)) for name, function in info_dict.items()}
    if isinstance(fit, ParametricResults):
        values = fit.table_statistics()
    else:
        values = {key: getattr(fit, a) for key, a, _ in _STATISTICS.values() if hasattr(fit, a)}
    return {
        name: show(values[key]) for name, (key, _, show) in _STATISTICS.items() if key in values
    }
