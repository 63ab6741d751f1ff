"""Store mord's fits of the logistic threshold losses."""

import itertools
from importlib.metadata import version
from typing import Any

import numpy as np
from scipy import optimize

from validation.agreement.cases import store
from validation.agreement.margin_programmes import LOSSES, MODELS, read_model


def _cases(model: dict[str, Any]) -> list[dict[str, Any]]:
    from mord import threshold_based as mord  # Only regenerating this part needs it.

    columns, codes, weights, cuts = read_model(model)
    exog, n_levels, n_slopes = columns.to_numpy(), len(cuts) + 1, columns.shape[1]
    is_all = model["loss"] == "all_threshold"
    fit = (mord.LogisticAT if is_all else mord.LogisticIT)(alpha=model["alpha"], max_iter=100_000)
    fit.fit(exog, codes, sample_weight=weights)
    names = [*columns, *(f"cut[{cut}]" for cut in cuts)]

    # mord's L-BFGS stops short, so find the root of its own gradient from there. Its parameters
    # are the slopes, the first cut and the steps between cuts; a step on its bound stays at zero.
    shape = (n_levels, len(cuts))
    counted = np.ones(shape) if is_all else np.eye(*shape) + np.eye(*shape, k=-1)
    problem = exog, codes, model["alpha"], n_levels, counted, np.tri(len(cuts)), weights
    point = np.append(fit.coef_, np.diff(fit.theta_, prepend=0))
    on_bound = (point == 0) & (np.arange(len(point)) > n_slopes)
    point = optimize.root(lambda x: np.where(on_bound, x, mord.grad_margin(x, *problem)), point).x
    gradient = mord.grad_margin(point, *problem)
    if np.abs(gradient[~on_bound]).max() > 1e-5 or (gradient[on_bound] < 0).any():
        raise RuntimeError(f"This is not the minimum of mord's objective for {model}.")
    slopes, thresholds = point[:n_slopes], point[n_slopes:].cumsum()
    labels = mord.threshold_predict(exog, slopes, thresholds)
    exact = {
        "estimates": dict(zip(names, [*slopes, *thresholds], strict=True)),
        "objective": mord.obj_margin(point, *problem),
        "label_counts": np.bincount(labels, minlength=n_levels),
    }
    stopped = {"estimates": dict(zip(names, [*fit.coef_, *fit.theta_], strict=True))}
    case = {"topic": "Threshold losses", "model": model}
    return [
        case | {"source": "mord, converged", "figures": exact, "adam": True},
        case | {"source": "mord, as it stops", "figures": stopped, "approximate": True},
    ]


def regenerate() -> None:
    """Fit both losses at three penalties, and store the fits."""
    cases = [
        case
        for data, loss, alpha in itertools.product(MODELS, LOSSES, (0.0, 1.0, 30.0))
        for case in _cases({"data": data, **MODELS[data], "loss": loss, "alpha": alpha})
    ]
    store("mord", {"mord": version("mord")}, cases)
