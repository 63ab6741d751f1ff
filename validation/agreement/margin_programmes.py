"""The threshold losses as mathematical programmes, solved by SciPy without any of ordstat."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import patsy
import scipy
from scipy import optimize, sparse, special

from validation.agreement import datasets
from validation.agreement.cases import store

MODELS = {
    "wine": {"formula": "rating ~ temp + contact"},
    "housing": {"formula": "Sat ~ Infl + Type + Cont", "freq_weights": "Freq"},
    "anes96": {"formula": "PID ~ selfLR + age + educ + income + logpopul"},
}
FREED = {"wine": "contact", "housing": "Cont", "anes96": "selfLR"}
LOSSES = ("all_threshold", "immediate_threshold")
# Each margin and its slope.
MARGINS = {
    "hinge": (lambda u: np.maximum(1 + u, 0), None),
    "squared_hinge": (lambda u: np.maximum(1 + u, 0) ** 2, lambda u: 2 * np.maximum(1 + u, 0)),
    "logistic": (lambda u: np.logaddexp(0, u), special.expit),
}


def read_model(model: dict[str, Any]) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, list[str]]:
    """Return a model's columns, level codes, weights and names of cuts."""
    data = datasets.load(model["data"])
    response, terms = model["formula"].split(" ~ ")
    codes, levels = pd.factorize(data[response], sort=True)
    weights = data[model["freq_weights"]] if "freq_weights" in model else np.ones(len(data))
    columns = patsy.dmatrix(terms, data, return_type="dataframe").drop(columns="Intercept")
    cuts = [f"{low}|{high}" for low, high in itertools.pairwise(levels)]
    return columns, codes, np.asarray(weights, float), cuts


class Programme:
    """Minimise ``weights @ margin(rows @ x) + penalty @ x**2 / 2`` with ``order @ x >= 0``."""

    def __init__(self, model: dict[str, Any]) -> None:
        columns, codes, weights, cuts = read_model(model)
        freed = [name for name in columns if name.split("[")[0] == model.get("free_features")]
        shared = list(columns.columns.drop(freed))
        self.names = shared + [f"{name}[{cut}]" for name in [*freed, "cut"] for cut in cuts]
        # The derivatives of the cut predictors: by row, cut and parameter.
        by_cut = np.column_stack([-columns[freed], np.ones(len(codes))])
        predictors = np.stack(
            [np.hstack([-columns[shared], np.kron(by_cut, unit)]) for unit in np.eye(len(cuts))], 1
        )
        distance = codes[:, None] - 0.5 - np.arange(len(cuts))
        row, cut = np.nonzero(np.abs(distance) < (np.inf if model["loss"] == LOSSES[0] else 1))
        self.rows = np.sign(distance[row, cut])[:, None] * predictors[row, cut]
        self.weights = weights[row]
        self.order = np.diff(np.average(predictors, axis=0, weights=weights), axis=0)
        self.penalty = np.where(np.char.startswith(self.names, "cut["), 0.0, model["alpha"])
        self.margin, self.slope = MARGINS[model["margin"]]

    def objective(self, x: np.ndarray) -> float:
        """Return the penalised loss."""
        return self.weights @ self.margin(self.rows @ x) + self.penalty @ x**2 / 2

    def objective_if_feasible(self, x: np.ndarray) -> float:
        """Return the penalised loss, or infinity if the cut points are out of order."""
        return self.objective(x) if (self.order @ x).min() > -1e-9 else np.inf

    def solve_smooth(self) -> np.ndarray:
        """Return the minimum by SLSQP, in coordinates where the rows are white."""
        axes = np.linalg.inv(np.linalg.cholesky((self.rows.T * self.weights) @ self.rows)).T

        def gradient(x: np.ndarray) -> np.ndarray:
            return (self.weights * self.slope(self.rows @ x)) @ self.rows + self.penalty * x

        found = optimize.minimize(
            lambda z: self.objective(axes @ z),
            np.zeros(len(axes)),
            jac=lambda z: gradient(axes @ z) @ axes,
            method="SLSQP",
            constraints=optimize.LinearConstraint(self.order @ axes, 0),
            options={"ftol": 1e-15, "maxiter": 1000},
        )
        return axes @ found.x

    def solve_hinge(self) -> np.ndarray:
        """Return the minimum by linear programmes, to a proved relative gap of 1e-10.

        The variables are the parameters, a bound on each half square, and a slack for each
        margin. Tangents stand in for the squares, so each optimum is a lower bound, and more
        are added until it meets the objective. Without a penalty, the first programme is exact.
        """
        rows, which = np.unique(self.rows, axis=0, return_inverse=True)
        n_rows, size = rows.shape
        cost = np.concatenate([np.zeros(size), self.penalty, np.bincount(which, self.weights)])
        blocks = [[rows, None, -sparse.eye_array(n_rows)], [-self.order, None, None]]
        limits = [-np.ones(n_rows), np.zeros(len(self.order))]
        bounds = [(None, None)] * size + [(0, None)] * (size + n_rows)
        tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        x = np.zeros(size)
        for _ in range(200):
            blocks.append([sparse.diags_array(x), -sparse.eye_array(size), None])
            limits.append(x**2 / 2)
            found = optimize.linprog(
                cost, sparse.block_array(blocks), np.hstack(limits), bounds=bounds, options=tight
            )
            x = found.x[:size]
            if self.objective_if_feasible(x) - found.fun < 1e-10 * found.fun:
                return x
        raise RuntimeError("The bounds on the hinge's objective did not meet.")


def _case(model: dict[str, Any]) -> dict[str, Any]:
    programme, is_hinge = Programme(model), model["margin"] == "hinge"
    x = programme.solve_hinge() if is_hinge else programme.solve_smooth()
    figures: dict[str, Any] = {"objective": programme.objective_if_feasible(x)}
    if is_hinge:  # Its minimiser need not be unique, so ordstat's is judged by the objective there.
        figures["objective_at_estimates"] = figures["objective"]
    else:
        figures["estimates"] = dict(zip(programme.names, x, strict=True))
    solver = "SLSQP" if not is_hinge else "HiGHS, QP" if model["alpha"] else "HiGHS, LP"
    source = f"{solver}, {model['margin'].replace('_', ' ')}"
    return {
        "topic": "Threshold losses",
        "source": source,
        "model": model,
        "figures": figures,
        "adam": True,
    }


def regenerate() -> None:
    """Solve every margin and loss, with shared and freed slopes, and store the minima."""
    penalties = [("hinge", 0.0), ("hinge", 3.0), ("squared_hinge", 1.0), ("logistic", 1.0)]
    cases = [
        _case({"data": data, **MODELS[data], "loss": loss, "margin": margin, "alpha": alpha} | free)
        for (margin, alpha), data, loss in itertools.product(penalties, MODELS, LOSSES)
        for free in ({}, {"free_features": FREED[data]})
    ]
    store("programmes", {"scipy": scipy.__version__}, cases)
