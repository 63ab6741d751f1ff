"""The penalised objective written out from its definition, with none of the package's code."""

import numpy as np
from scipy import optimize, special, stats

from tests.simulated import jacobian

CDFS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda t: -np.expm1(-np.exp(t)),
    "loglog": lambda t: np.exp(-np.exp(-t)),
    "cauchit": stats.cauchy.cdf,
}
MARGINS = {
    "logistic": lambda u: np.logaddexp(0, u),
    "squared_hinge": lambda u: np.maximum(1 + u, 0) ** 2,
}


def simulate(n_rows=120, n_columns=8, n_levels=4, seed=0):
    """Correlated columns in unlike units, of which the first three matter."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, n_columns)) + random.normal(size=(n_rows, 1)) / 2
    latent = x[:, :3] @ [1.5, -1.0, 0.5] + random.logistic(size=n_rows)
    y = np.searchsorted(np.quantile(latent, np.arange(1, n_levels) / n_levels), latent)
    return y, x * random.uniform(0.5, 2, n_columns) + random.normal(size=n_columns)


def row_losses(t, y, loss="cumulative_link", link="logit", margin="logistic"):
    """Each row's loss, given its predictor at every cut."""
    cuts, rows, ones = np.arange(t.shape[1]), np.arange(len(y)), np.ones((len(y), 1))
    if loss.endswith("threshold"):
        charged = MARGINS[margin](np.where(y[:, None] > cuts, t, -t))
        is_beside = (cuts == y[:, None]) | (cuts == y[:, None] - 1)
        return (charged if loss == "all_threshold" else charged * is_beside).sum(axis=1)
    f = CDFS[link](t)
    if loss == "cumulative_link":
        p = np.diff(f, axis=1, prepend=0, append=1)
    elif loss == "continuation_ratio":
        p = np.hstack([f, ones]) * np.cumprod(np.hstack([ones, 1 - f]), axis=1)
    elif loss == "backward_continuation_ratio":
        p = -np.diff(np.cumprod(np.hstack([ones, f[:, ::-1], 0 * ones]), axis=1))[:, ::-1]
    else:
        p = special.softmax(np.cumsum(np.hstack([0 * ones, -t]), axis=1), axis=1)
    return -np.log(np.maximum(p[rows, y], 1e-300))


def predictor(params, x, n_cuts, n_freed=0, scale=None, offset=0.0):
    """The last `n_freed` columns are freed."""
    p = x.shape[1] - n_freed
    by_cut = params[p : p + n_freed * n_cuts].reshape(n_freed, n_cuts)
    t = params[-n_cuts:] - (x[:, :p] @ params[:p] + offset)[:, None] - x[:, p:] @ by_cut
    return t if scale is None else t / np.exp(scale * params[-n_cuts - 1])[:, None]


def violation(params, gradient, l1, l2, n_cuts, n_freed=0):
    """How far the optimality conditions are from holding, given the loss's gradient."""
    p = len(l1) - n_freed
    slopes, n_slopes = params[:p], p + n_freed * n_cuts
    misses = [*_miss(slopes, gradient[:p] + l2[:p] * slopes, l1[:p]), *abs(gradient[n_slopes:])]
    for j in range(n_freed):
        where = slice(p + j * n_cuts, p + (j + 1) * n_cuts)
        own, smooth = params[where], gradient[where] + l2[p + j] * params[where]
        common = np.sort([0, *own])[n_cuts // 2]
        misses += [*_miss(own - common, smooth, l1[p + j]), _miss(common, smooth.sum(), l1[p + j])]
    return max(misses)


def _miss(values, gradient, cost):
    at_zero = np.maximum(np.abs(gradient) - cost, 0)
    return np.where(values == 0, at_zero, np.abs(gradient + cost * np.sign(values)))


def logit_gradient(params, x, y):
    """The ordered logit's gradient in closed form, for columns too many for differences."""
    cuts, location = np.r_[-np.inf, params[x.shape[1] :], np.inf], x @ params[: x.shape[1]]
    low, high = special.expit(cuts[y] - location), special.expit(cuts[y + 1] - location)
    below, above = low * (1 - low) / (high - low), high * (1 - high) / (high - low)
    by_cut = np.bincount(y, below)[1:] - np.bincount(y, above)[:-1]
    return np.append(x.T @ (above - below), by_cut)


def least_objective(loss, start, sizes, inequalities=None, equalities=None):
    """Minimise ``loss(v) + sum(abs(sizes @ v))`` by SLSQP, with a bound on each of the sizes."""
    n, eye = len(start), np.eye(len(sizes))
    rows = [np.hstack([sizes, eye]), np.hstack([-sizes, eye])]
    rows += [] if inequalities is None else [np.pad(inequalities, ((0, 0), (0, len(eye))))]
    constraints = [optimize.LinearConstraint(np.vstack(rows), 0)]
    if equalities is not None:
        padded = np.pad(equalities, ((0, 0), (0, len(eye))))
        constraints.append(optimize.LinearConstraint(padded, 0, 0))
    return optimize.minimize(
        lambda v: loss(v[:n]) + v[n:].sum(),
        np.append(start, np.abs(sizes @ start)),
        jac=lambda v: np.append(jacobian(loss, v[:n], 1e-6), np.ones(len(eye))),
        method="SLSQP",
        constraints=constraints,
        options={"ftol": 1e-12, "maxiter": 500},
    ).fun
