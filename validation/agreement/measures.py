"""Each figure that a case may give: how to get it from ordstat, and how close it must be."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ordstat.formula.api import ordinal
from validation.agreement import datasets, margin_programmes
from validation.agreement.cases import Case


def build(options: dict[str, Any]) -> Any:
    """Make the model that a case describes."""
    options = dict(options)
    formula, data = options.pop("formula").replace("^", "**"), datasets.load(options.pop("data"))
    return ordinal(formula, data, **options)


class Measure(NamedTuple):
    """`get` takes the results and the case. `unit` says what a difference is divided by."""

    label: str
    get: Callable[[Any, Case], Any]
    unit: str = "absolute"
    limit: float = 1e-6


def _rows(case: Case) -> Any:
    return datasets.load(case.model["data"]).iloc[case.rows]


def _predict(result: Any, case: Case, which: str = "prob") -> Any:
    return result.get_prediction(_rows(case), which)


def _with_chi_square(result: Any, case: Case) -> Any:
    """Return a twin of the fit whose Wald tests give the plain statistic."""
    twin = result.model.fit(**case.fit)
    twin.use_t = False
    return twin


def _wald_statistic(result: Any, case: Case) -> float:
    is_shared = result.summary_frame()["kind"].to_numpy() == "shared"
    return _with_chi_square(result, case).wald_test(np.eye(len(is_shared))[is_shared]).statistic


def _dropped_slopes(result: Any, case: Case) -> np.ndarray:
    """Return the restrictions that set to zero what the restricted model leaves out."""
    is_dropped = ~result.params.index.isin(build(case.restricted).exog_names)
    return np.eye(len(is_dropped))[is_dropped]


def _adjusted_wald_test(result: Any, case: Case) -> list[float]:
    test = result.wald_test(_dropped_slopes(result, case))
    return [test.statistic, test.df_num, test.df_denom, test.pvalue]


def _plain_wald_test(result: Any, case: Case) -> list[float]:
    test = _with_chi_square(result, case).wald_test(_dropped_slopes(result, case))
    return [test.statistic, test.pvalue]


def _nested_test(result: Any, case: Case) -> list[float]:
    test = result.compare_lr_test(build(case.restricted).fit(**case.fit))
    return [test.statistic, test.df, test.pvalue]


def _freeing_tests(result: Any) -> Any:
    return result.parallel_test("lr").term_table[["statistic", "df", "pvalue"]]


def _expected_information_errors(result: Any, _: Case) -> Any:
    """Return the errors as VGAM has them. ordstat's score tests use this information."""
    fit = result.refits.exact_fit()
    problem, point = fit.problem, fit.solution.point
    root = problem.objective.information(point).factor().unwhiten(np.eye(len(point)))
    errors = np.linalg.norm(problem.coordinates.report_directions(point, root), axis=1)
    return dict(zip(result.params.index, errors, strict=True))


def _brant(result: Any, _: Case) -> Any:
    test = result.brant_test()
    return {"all": test.statistic, **test.table["statistic"]}


def _autofit_path(result: Any, _: Case) -> Any:
    trace = result.model.autofit().selection_trace
    return {f"{row.step}. {row.term}": row.pvalue for row in trace[~trace["free"]].itertuples()}


def _objective_at_estimates(result: Any, case: Case) -> float:
    programme = margin_programmes.Programme(case.model)
    return programme.objective_if_feasible(result.params[programme.names].to_numpy())


MEASURES = {
    "estimates": Measure("estimates", lambda r, _: r.params),
    "standard_errors": Measure("standard errors", lambda r, _: r.bse, "relative"),
    "expected_information_errors": Measure(
        "errors from the expected information", _expected_information_errors, "relative"
    ),
    "log_likelihood": Measure("log-likelihood", lambda r, _: r.llf),
    "probabilities": Measure("probabilities", lambda r, c: r.predict(_rows(c))),
    "crosses": Measure("whether curves cross", lambda r, _: r.crossing_rate > 0),
    "estimates_by_adam": Measure(
        "Adam's estimates", lambda r, _: r.params, "standard errors", 0.01
    ),
    "probability_errors": Measure(
        "errors of probabilities", lambda r, c: _predict(r, c).se, "relative"
    ),
    "probability_limits": Measure(
        "limits of probabilities", lambda r, c: np.hstack(_predict(r, c).conf_int())
    ),
    # The last cumulative probability is 1, without error.
    "cumulative_probabilities": Measure(
        "cumulative probabilities", lambda r, c: _predict(r, c, "cumprob").predicted.iloc[:, :-1]
    ),
    "cumulative_errors": Measure(
        "errors of cumulative probabilities",
        lambda r, c: _predict(r, c, "cumprob").se.iloc[:, :-1],
        "relative",
    ),
    "profile_limits": Measure("limits", lambda r, _: r.conf_int(method="profile")),
    "nested_test": Measure("statistic, df and p", _nested_test),
    "freeing_tests": Measure("statistic, df and p by term", lambda r, _: _freeing_tests(r)),
    "untestable_terms": Measure(
        "which terms are untestable", lambda r, _: _freeing_tests(r)["statistic"].isna()
    ),
    "wald_statistic": Measure("joint Wald statistic", _wald_statistic, "relative"),
    "adjusted_wald_test": Measure("adjusted F, df and p", _adjusted_wald_test, "relative"),
    "plain_wald_test": Measure("chi-square and p", _plain_wald_test, "relative"),
    "df_inference": Measure("design's df", lambda r, _: r.df_inference),
    "effects": Measure("effects", lambda r, _: r.get_margeff().margeff),
    "effect_errors": Measure(
        "errors of effects", lambda r, _: r.get_margeff().margeff_se, "relative"
    ),
    "average_probabilities": Measure(
        "average probabilities", lambda r, c: r.average_prediction(c.at).predicted
    ),
    "average_errors": Measure(
        "errors of averages", lambda r, c: r.average_prediction(c.at).se, "relative"
    ),
    "odds_ratios": Measure("odds ratios", lambda r, _: r.odds_ratios()["odds_ratio"]),
    "fit_statistics": Measure("fit statistics", lambda r, _: r.fit_statistics()),
    "brant": Measure("Brant's test", _brant),
    "autofit_path": Measure("autofit's path", _autofit_path),
    "autofit_log_likelihood": Measure("autofit's choice", lambda r, _: r.model.autofit().llf),
    "objective": Measure("objective", lambda r, _: r.objective, "relative", 1e-8),
    "objective_at_estimates": Measure(
        "objective, recomputed", _objective_at_estimates, "relative", 1e-8
    ),
    "objective_by_adam": Measure("Adam's objective", _objective_at_estimates, "relative", 1e-4),
    "label_counts": Measure(
        "counts of predicted labels",
        lambda r, _: [(r.predict() == label).sum() for label in r.levels.labels],
    ),
}
