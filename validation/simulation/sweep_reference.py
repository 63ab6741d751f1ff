"""The model written again from its definition, with dense arrays and SciPy's distributions.

It shares no code with ordstat. Parameters are ``[slopes of each column, cut points]`` on the
standardised columns, where a freed column has a slope for each cut.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import linalg, optimize, special


def _log_cloglog(t):
    return np.where(t < -36, t, np.log(-np.expm1(-np.exp(t))))


# The logarithms of F(t) and of 1 - F(t).
LOG_TAILS = {
    "logit": lambda t: (-np.logaddexp(0, -t), -np.logaddexp(0, t)),
    "probit": lambda t: (special.log_ndtr(t), special.log_ndtr(-t)),
    "cloglog": lambda t: (_log_cloglog(t), -np.exp(t)),
    "loglog": lambda t: (-np.exp(-t), _log_cloglog(-t)),
    "cauchit": lambda t: (np.log(np.arctan2(1, -t) / np.pi), np.log(np.arctan2(1, t) / np.pi)),
}
# The likelihoods whose cut points have no order.
UNORDERED = ("backward_continuation_ratio", "continuation_ratio", "adjacent_category")
MARGINS = {
    "logistic": lambda u: np.logaddexp(0, u),
    "hinge": lambda u: np.maximum(0, 1 + u),
    "squared_hinge": lambda u: np.maximum(0, 1 + u) ** 2,
}


def log_probability_between(link, ends):
    """Return log(F(ends[1]) - F(ends[0])), from the tail that keeps its digits."""
    below, above = LOG_TAILS[link](ends)
    outer, inner = np.where(ends[0] > 0, above, below[::-1])
    return outer + np.log(-np.expm1(inner - outer))


@dataclass
class Case:
    """A problem. ordstat is given the columns ``(x + origins) * units``.

    `ties` and `tied_values` are linear equalities, and `patterns` has those of some freed columns.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    origins: np.ndarray
    units: np.ndarray
    freed: list
    link: str
    loss: str
    margin: str
    alpha: float
    allow_crossing: bool
    patterns: dict = field(default_factory=dict)
    ties: np.ndarray | None = None
    tied_values: np.ndarray | None = None
    bias_reduction: bool = False

    @property
    def n_cuts(self):
        return self.y.max()

    @cached_property
    def owners(self):
        """The column of each slope."""
        columns = range(self.x.shape[1])
        return np.repeat(columns, [self.n_cuts if j in self.freed else 1 for j in columns])

    @cached_property
    def design(self):
        """The derivative of each row's predictor at each cut, by parameter."""
        identity = np.broadcast_to(np.eye(self.n_cuts), (len(self.y), self.n_cuts, self.n_cuts))
        parts = [
            -column[:, None, None] * (identity if j in self.freed else np.ones((self.n_cuts, 1)))
            for j, column in enumerate(self.x.T)
        ]
        return np.concatenate([*parts, identity], axis=2)

    @cached_property
    def signs(self):
        """1 or -1 for the terms that the loss has, by the side that they should avoid, else 0."""
        distance = self.y[:, None] - 0.5 - np.arange(self.n_cuts)
        if self.loss == "continuation_ratio":
            return np.sign(distance) * (distance > -1)
        if self.loss == "backward_continuation_ratio":
            return np.sign(distance) * (distance < 1)
        return np.sign(distance) * ((np.abs(distance) < 1) | (self.loss == "all_threshold"))

    @cached_property
    def constraints(self):
        """Rows whose products with the parameters may not be negative."""
        if self.loss in UNORDERED:
            return np.zeros((0, self.design.shape[2]))
        gaps = np.diff(self.design, axis=1)
        if self.freed and not self.allow_crossing:
            return np.unique(gaps.reshape(-1, gaps.shape[2]), axis=0)
        at_means = np.average(gaps, axis=0, weights=self.weights)
        return at_means[:0] if self.loss == "cumulative_link" else at_means

    @cached_property
    def equalities(self):
        """Rows, and the values that their products with the parameters must have."""
        identity = np.eye(self.design.shape[2])
        rows = [identity[:0]] if self.ties is None else [self.ties]
        for column, pattern in self.patterns.items():
            departures = linalg.null_space([np.ones(self.n_cuts), pattern]).T
            rows.append(departures @ identity[np.flatnonzero(self.owners == column)])
        values = np.zeros(sum(map(len, rows)))
        values[: len(rows[0])] = 0 if self.ties is None else self.tied_values
        return np.vstack(rows), values

    def raw_ties(self):
        """Return `ties` for ordstat: on its own parameters, in its order."""
        n_slopes = len(self.owners)
        to_standard = np.diag(np.append(self.units[self.owners], np.ones(self.n_cuts)))
        # A cut point moves with each column's slope at that cut, times the column's origin.
        slopes = -replace(self, x=self.origins[None] + 0 * self.x).design[0, :, :n_slopes]
        to_standard[n_slopes:, :n_slopes] = -slopes * self.units[self.owners]
        order = np.argsort(
            np.append(np.isin(self.owners, self.freed), [2] * self.n_cuts), kind="stable"
        )
        return (self.ties @ to_standard)[:, order], self.tied_values

    @cached_property
    def ridge(self):
        return np.append(self.alpha / self.units[self.owners] ** 2, np.zeros(self.n_cuts))

    def parameters(self, result):
        slopes = result.effective_coefficients.to_numpy() * self.units
        cuts = result.thresholds.to_numpy() - slopes @ self.origins
        kept = [row if j in self.freed else row[:1] for j, row in enumerate(slopes.T)]
        return np.concatenate([*kept, cuts])

    def objective(self, params):
        t = self.design @ params - self.offset[:, None]
        if self.loss == "cumulative_link":
            padded = np.pad(t, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))
            ends = np.take_along_axis(padded, self.y[:, None] + [0, 1], axis=1).T
            losses = -log_probability_between(self.link, ends)
        elif self.loss == "adjacent_category":
            losses = special.logsumexp(self._against_own_level(t), axis=1)
        elif self.loss in UNORDERED:
            lower, upper = LOG_TAILS[self.link](t)
            losses = -np.select([self.signs < 0, self.signs > 0], [lower, upper]).sum(axis=1)
        else:
            losses = (np.abs(self.signs) * MARGINS[self.margin](self.signs * t)).sum(axis=1)
        value = self.weights @ losses + self.ridge @ params**2 / 2
        return value if np.isfinite(value) else 1e12

    def _against_own_level(self, t):
        """Return the adjacent-category log-odds of each level against the row's own."""
        log_odds = -np.concatenate([0 * t[:, :1], t], axis=1).cumsum(axis=1)
        return log_odds - log_odds[np.arange(len(t)), self.y][:, None]

    def is_separated(self):
        """Solve the whole linear programme for a direction that only lowers the losses."""
        gains = -(self.signs[:, :, None] * self.design)[self.signs != 0]
        if self.loss == "adjacent_category":
            gains = -np.concatenate(self._against_own_level(self.design))
        rows = np.vstack([gains, self.constraints, self.equalities[0], -self.equalities[0]])
        found = optimize.linprog(-gains.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1))
        return not self.alpha and -found.fun > 1e-6

    def least_near(self, start):
        """Return the least objective that a general-purpose optimiser finds from `start`."""
        scale = 1 / np.sqrt(self.weights.sum() / 10 + self.ridge)
        rows = self.constraints * scale
        order = {"type": "ineq", "fun": lambda v: rows @ v, "jac": lambda v: rows}
        ties, values = self.equalities[0] * scale, self.equalities[1]
        tied = {"type": "eq", "fun": lambda v: ties @ v - values, "jac": lambda v: ties}
        found = optimize.minimize(
            lambda v: self.objective(v * scale),
            start / scale,
            method="SLSQP",
            jac="3-point",
            constraints=[order] * bool(len(rows)) + [tied] * bool(len(ties)),
            options={"ftol": 1e-11, "maxiter": 100},
        )
        is_tied = np.abs(ties @ found.x - values).max(initial=0) < 1e-9
        return found.fun if is_tied and (rows @ found.x >= -1e-9).all() else np.inf

    def log_probabilities(self, params):
        """Return those of every level, with a column for each."""
        t = self.design @ params - self.offset[:, None]
        if self.loss == "cumulative_link":
            padded = np.pad(t, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))
            return log_probability_between(self.link, np.array([padded[:, :-1], padded[:, 1:]]))
        if self.loss == "adjacent_category":
            return special.log_softmax(self._against_own_level(t), axis=1)
        lower, upper = LOG_TAILS[self.link](t)
        lower, upper = np.pad(lower, ((0, 0), (0, 1))), np.pad(upper, ((0, 0), (1, 0)))
        if self.loss == "continuation_ratio":
            return lower + upper.cumsum(axis=1)
        return upper + lower[:, ::-1].cumsum(axis=1)[:, ::-1]

    def adjusted_score(self, params):
        """Return the length of Firth's adjusted score, in standard errors, by differences."""
        logs, root = self.log_probabilities(params), linalg.null_space(self.equalities[0])
        expected = self.weights[:, None] * np.exp(logs)

        def derivatives(direction):
            moves = self.design @ direction
            # Each step is small beside the predictors, and beside any gap between cuts.
            size = np.abs(moves).max()
            if self.loss == "cumulative_link":
                shares = np.diff(moves, axis=1) / np.diff(self.design @ params, axis=1)
                size = max(size, np.abs(shares).max(initial=0))
            step = 1e-2 / size
            above, below = (self.log_probabilities(params + s * direction) for s in (step, -step))
            both = np.array([(above - below) / (2 * step), (above + below - 2 * logs) / step**2])
            return np.where(expected > 0, both, 0)

        for _ in range(3):
            first, second = np.array([derivatives(each) for each in root.T]).swapaxes(0, 1)
            information = np.einsum("anc,nc,bnc->ab", first, expected, first)
            root = root @ np.linalg.inv(np.linalg.cholesky(information)).T
        counts = self.weights[:, None] * (self.y[:, None] == np.arange(self.n_cuts + 1))
        counts = counts + expected * (first**2 + second).sum(axis=0) / 2
        return np.linalg.norm(np.einsum("anc,nc->a", first, counts))

    def hinge_lower_bound(self, params):
        """Bound the hinge's minimum from below, by its linear programme with a tangent penalty.

        The bound is the minimum itself exactly when `params` is optimal. The programme is kept to
        a box around `params`, which is enough because the objective is convex.
        """
        exists = self.signs != 0
        slopes = (self.signs[:, :, None] * self.design)[exists]
        excess = 1 - (self.signs * self.offset[:, None])[exists]
        weights = np.broadcast_to(self.weights[:, None], exists.shape)[exists]
        reach = 1e-2 / np.sqrt(1 + self.ridge)
        order = np.pad(-self.constraints, ((0, 0), (0, len(excess))))
        found = optimize.linprog(
            np.append(self.ridge * params, weights),
            np.vstack([np.hstack([slopes, -np.eye(len(excess))]), order]),
            np.append(-excess, np.zeros(len(order))),
            np.pad(self.equalities[0], ((0, 0), (0, len(excess)))),
            self.equalities[1],
            bounds=[*zip(params - reach, params + reach, strict=True), *[(0, None)] * len(excess)],
        )
        return found.fun - self.ridge @ params**2 / 2
