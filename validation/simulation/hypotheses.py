"""Every public test and interval, put to a hypothesis that is true in the sample's population."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.exceptions import NotAvailableError
from ordstat.formula.api import ordinal
from validation.simulation.populations import Population

ALPHA = 0.05
# The level whose probability the margins are about, and the row that is predicted for.
LEVEL = 1
NEW_ROW = {"x": 1.0, "z": 1.0, "s": 1.0, "arm": 1.0}


@dataclass
class Trial:
    """One sample, with the fits that several tests share.

    `covariance` holds the options of ``fit``. The main model frees `z` if its slopes differ.
    """

    population: Population
    sample: pd.DataFrame
    covariance: dict[str, Any]

    def model(self, *terms: str, **options: Any) -> Any:
        """Return the true model, with these terms that have no effect and the noise."""
        if self.population.log_scale:
            options["scale"] = "~ s"
        if np.ndim(self.population.z_slopes):
            options.setdefault("free_features", "z")
        return self._model_of(["x", "z", *terms], **options)

    def _model_of(self, terms: list[str], **options: Any) -> Any:
        population = self.population
        if population.weights:
            name = {"frequency": "freq_weights", "sampling": "sampling_weights"}
            options[name[population.weights]] = "weight"
        formula = "y ~ " + " + ".join(terms + population.noise)
        return ordinal(formula, self.sample, link=population.link, loss=population.loss, **options)

    @cached_property
    def main(self) -> Any:
        """The fit of the true model, with `arm`."""
        return self.model("arm").fit(**self.covariance)

    @cached_property
    def null(self) -> Any:
        """The fit to columns of which `y` is independent, so that every slope is zero."""
        return self._model_of(["arm", "C(grade)"]).fit(**self.covariance)

    @cached_property
    def limits(self) -> pd.DataFrame:
        """The main fit's Wald intervals."""
        return self.main.conf_int(ALPHA)

    def true_average(self, **columns: Any) -> float:
        """Return the true probability of `LEVEL`, averaged over the rows with these columns."""
        rows = self.sample.assign(**columns)
        return np.average(self.population.probabilities(rows)[:, LEVEL], weights=rows.get("weight"))


def _rejects(pvalue: float) -> bool:
    if np.isnan(pvalue):  # It would count as accepting, and flatter the test.
        raise NotAvailableError("The test gave no p-value.")
    return bool(pvalue < ALPHA)


def _misses(truth: float, lower: float, upper: float) -> bool:
    if np.isnan([lower, upper]).any():
        raise NotAvailableError("The interval has no limits.")
    return not lower <= truth <= upper


def _interval(trial: Trial, name: str) -> bool:
    return _misses(trial.population.truth[name], *trial.limits.loc[name])


def _z_name(trial: Trial) -> str:
    return "z[1|2]" if trial.main.free_features else "z"


def _t_test(trial: Trial) -> bool:
    truth, z = trial.population.truth, _z_name(trial)
    names = trial.main.params.index
    contrast = 1.0 * (names == "x") - (names == z)
    return _rejects(trial.main.t_test((contrast[None], [truth["x"] - truth[z]])).pvalue)


def _slopes(result: Any) -> np.ndarray:
    """Return the rows that pick out every parameter but the cut points."""
    return np.eye(len(result.params))[: result.df_model]


def _wald_test(trial: Trial) -> bool:
    result = trial.main
    truth = trial.population.truth[result.params.index[: result.df_model]].to_numpy()
    return _rejects(result.wald_test((_slopes(result), truth)).pvalue)


def _compare_lr_test(trial: Trial) -> bool:
    return _rejects(trial.main.compare_lr_test(trial.model().fit(**trial.covariance)).pvalue)


def _profile(trial: Trial) -> bool:
    return _misses(0, *trial.main.conf_int(ALPHA, ["arm"], method="profile").loc["arm"])


def _monotone(trial: Trial) -> bool:
    result = trial.model("mo(grade)").fit(**trial.covariance)
    return _rejects(result.monotone_effects["pvalue"].iloc[0])


def _equal_slopes(test: Any) -> bool:
    """Take the omnibus test, or that of the shared columns where `z` is rightly freed."""
    if not test.table["free"].any():
        return _rejects(test.pvalue)
    return _rejects(test.shared.pvalue if test.shared else np.nan)


def _free_feature_test(trial: Trial) -> bool:
    freed = ["z", "arm"] if np.ndim(trial.population.z_slopes) else ["arm"]
    result = trial.model("arm", free_features=freed).fit(**trial.covariance)
    return _rejects(result.free_feature_test().table["pvalue"]["arm"])


def _autofit(trial: Trial) -> bool:
    return "x" in trial.main.model.autofit(ALPHA, **trial.covariance).free_features


def _table_misses(truth: float, table: Any, row: Any) -> bool:
    return _misses(truth, *(limits.loc[row, LEVEL] for limits in table.conf_int(ALPHA)))


def _margeff(trial: Trial) -> bool:
    x, step = trial.sample["x"], 1e-5
    truth = (trial.true_average(x=x + step) - trial.true_average(x=x - step)) / (2 * step)
    return _table_misses(truth, trial.main.get_margeff(), "x")


def _average_prediction(trial: Trial) -> bool:
    return _table_misses(trial.true_average(z=1.0), trial.main.average_prediction({"z": 1.0}), 1.0)


def _prediction(trial: Trial) -> bool:
    row = pd.DataFrame([NEW_ROW | dict.fromkeys(trial.population.noise, 0.0)])
    truth = trial.population.probabilities(row)[0, LEVEL]
    return _table_misses(truth, trial.main.get_prediction(row), 0)


# Each says whether the truth is rejected, or lies outside the interval.
Test = Callable[[Trial], bool]
COEFFICIENTS: dict[str, Test] = {
    "pvalues": lambda trial: _rejects(trial.main.pvalues["arm"]),
    "conf_int": lambda trial: _interval(trial, "x"),
    "conf_int_z": lambda t: _interval(t, "scale[s]" if t.population.log_scale else _z_name(t)),
    "conf_int_cut": lambda trial: _interval(trial, "cut[1|2]"),
    "t_test": _t_test,
}
MARGINS: dict[str, Test] = {
    "get_margeff": _margeff,
    "average_prediction": _average_prediction,
    "get_prediction": _prediction,
}
JOINT: dict[str, Test] = {
    "wald_test": _wald_test,
    "f_test": lambda trial: _rejects(trial.null.f_test(_slopes(trial.null)).pvalue),
    "wald_test_terms": lambda t: _rejects(t.null.wald_test_terms().table["pvalue"]["C(grade)"]),
    "llr_pvalue": lambda trial: _rejects(trial.null.llr_pvalue),
    "compare_lr_test": _compare_lr_test,
    "profile": _profile,
    "mo": _monotone,
}
EQUAL_SLOPES: dict[str, Test] = {
    "brant_test": lambda trial: _equal_slopes(trial.main.brant_test()),
    "parallel_test": lambda trial: _equal_slopes(trial.main.parallel_test()),
    "parallel_lr": lambda trial: _equal_slopes(trial.main.parallel_test("lr")),
    "parallel_score": lambda trial: _equal_slopes(trial.main.parallel_test("score")),
    "free_feature_test": _free_feature_test,
    "autofit": _autofit,
}
GOODNESS_OF_FIT: dict[str, Test] = {
    "lipsitz_test": lambda trial: _rejects(trial.main.lipsitz_test().pvalue),
    "lipsitz_lr": lambda trial: _rejects(trial.main.lipsitz_test(kind="lr").pvalue),
    "hosmer_lemeshow_test": lambda trial: _rejects(trial.main.hosmer_lemeshow_test().pvalue),
    "hosmer_lemeshow_classical": lambda trial: _rejects(
        trial.main.hosmer_lemeshow_test(form="classical").pvalue
    ),
}
TESTS = COEFFICIENTS | MARGINS | JOINT | EQUAL_SLOPES | GOODNESS_OF_FIT
