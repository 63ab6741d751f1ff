"""Tests of fit that compare outcomes with predictions in groups of rows.

Each test sums some terms of mean zero within the groups. Estimating the parameters takes away
their regression on the fit's own scores, and the rest decides the statistic's distribution.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg, special

from ordstat.covariance.base import CovarianceEstimator, EstimatingEquations
from ordstat.covariance.sandwich import Sandwich
from ordstat.estimation.column_moments import measure_moments
from ordstat.estimation.fitting import Fit, solve
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.families import Likelihood
from ordstat.inference.hypotheses import ChiSquareTest, ratio_test
from ordstat.inference.reference import Reference
from ordstat.linalg.columns import stack
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.predictor import Predictor

# A standardised variance below this is rounding: the model fits that figure exactly.
_FITTED_EXACTLY = 1e-7
_SATURATED = "The model fits every group exactly, so there is nothing left to test."


@dataclass(frozen=True, eq=False)
class _Sums:
    """Standardised sums, less their regression on the fit's scores.

    `covariance` is the model's own, and `terms` gives each row's unweighted part in `total`.
    """

    total: np.ndarray
    covariance: np.ndarray
    terms: Callable[[Block], np.ndarray]

    def combined(self, rows: np.ndarray) -> "_Sums":
        covariance = rows @ self.covariance @ rows.T
        return _Sums(rows @ self.total, covariance, lambda block: rows @ self.terms(block))


@dataclass(frozen=True, eq=False)
class GroupedFit:
    """A likelihood's fit to rows in memory, and the function that puts rows into its groups.

    Every sum has sampling weights of mean 1.
    """

    fit: Fit
    group_of: Callable[[Block], np.ndarray]
    n_groups: int
    estimator: CovarianceEstimator
    reference: Reference

    @property
    def _family(self) -> Likelihood:
        assert isinstance(self.fit.problem.spec.family, Likelihood)
        return self.fit.problem.spec.family

    @cached_property
    def _groups(self) -> list[MemoryBlocks]:
        blocks = self.fit.problem.blocks
        assert isinstance(blocks, MemoryBlocks)
        codes = self.group_of(blocks.whole)
        rows = (np.flatnonzero(codes == group) for group in range(self.n_groups))
        return [MemoryBlocks(blocks.whole.rows(each)) for each in rows]

    def _by_group(self, function: Callable[[Predictor, Block], tuple]) -> list[np.ndarray]:
        """Add up some figures of the predictor at all cuts, with the groups on a first axis."""
        problem, n_cuts = self.fit.problem, self.fit.problem.spec.layout.n_cuts
        width = 8 * n_cuts * (1 if self._family.adjacent else n_cuts)
        totals = [
            group.total(lambda block: function(self._predictor(block), block), width)
            for group in self._groups
        ]
        return [np.array(each) / problem.weight_unit for each in zip(*totals, strict=True)]

    def _predictor(self, block: Block) -> Predictor:
        return self.fit.problem.objective.row_loss.predictor(self.fit.solution.point, block, False)

    def _residuals(self, predictor: Predictor, block: Block) -> np.ndarray:
        levels = np.arange(len(predictor.t) + 1)[:, None]
        return (block.levels == levels) - self._family.probabilities(predictor.t)

    def _placed(self, values: np.ndarray, block: Block) -> np.ndarray:
        """Repeat each row's values for every group, with zeros for the groups not its own."""
        is_own = self.group_of(block) == np.arange(self.n_groups)[:, None]
        return (is_own[:, None] * values).reshape(-1, block.n_rows)

    def _adjusted(self, sums: _Sums, cross: np.ndarray) -> _Sums:
        """Regress sums on the gradient of the loss, given their covariance with it.

        The gradient is not zero under a binding constraint or bias reduction, and the total then
        moves as one step to the unconstrained optimum would move it (Neyman's C(alpha)).
        """
        problem, point = self.fit.problem, self.fit.solution.point
        objective, unit = problem.objective, problem.weight_unit
        if (factor := objective.information(point).factor()) is None:
            raise NotAvailableError("The fit's information matrix is singular.")
        cross = problem.coordinates.free.contract(cross.T)
        slopes = unit * factor.solve(cross).T
        return _Sums(
            sums.total - slopes @ objective(point, 1).gradient / unit,
            sums.covariance - slopes @ cross,
            lambda block: (
                sums.terms(block) - slopes @ objective.row_loss.row_gradients(point, block)
            ),
        )

    def _pvalue(self, sums: _Sums) -> float:
        """Return the chance of a larger sum of squares, under the fit's kind of covariance."""
        statistic, sandwich = sums.total @ sums.total, self.estimator.linearized()
        if not isinstance(sandwich, Sandwich):
            variances = np.linalg.eigvalsh(sums.covariance)
            return self.reference.ratio_pvalue(statistic, variances[variances > _FITTED_EXACTLY])
        problem = self.fit.problem
        equations = EstimatingEquations(
            problem.blocks, sums.terms, len(sums.total), problem.spec.n_free
        )
        meat = sandwich.centred_meat(equations, sums.total * problem.weight_unit)
        if not meat.trace() > 0:
            raise NotAvailableError("The covariance leaves the groups' sums no variance.")
        # An estimate's eigenvalues are spread too widely, the more so the fewer the clusters. Huynh
        # and Feldt's correction of Satterthwaite's degrees of freedom undoes that.
        design_df = sandwich.df or sandwich.n_clusters or problem.counts.sum() / problem.weight_unit
        df = meat.trace() ** 2 / np.sum(meat**2)
        df = ((design_df + 1) * df - 2) / max(design_df - df, 1e-9)
        df = np.clip(df, 1, np.linalg.matrix_rank(sums.covariance, _FITTED_EXACTLY))
        ratio = statistic * problem.weight_unit**2 / meat.trace()
        if self.reference.df is None:
            return float(special.chdtrc(df, ratio * df))
        return float(special.fdtrc(df, df * self.reference.df, ratio))

    @cached_property
    def counts(self) -> list[np.ndarray]:
        """The observed and the expected weight of each group and level."""

        def add_up(predictor: Predictor, block: Block) -> tuple:
            assert block.levels is not None
            expected = block.weigh(self._family.probabilities(predictor.t)).sum(axis=1)
            return np.bincount(block.levels, block.weights, len(expected)), expected

        return self._by_group(add_up)

    # Lipsitz's test

    def _shift_scores(self, block: Block) -> np.ndarray:
        """Return each row's derivative of the loss in a column of ones."""
        predictor, terms = self.fit.problem.objective.row_loss.terms(
            self.fit.solution.point, 1, block
        )
        assert terms.gradient is not None
        return terms.gradient.sum(axis=0) * _precision(predictor)

    @cached_property
    def _shifts(self) -> tuple[_Sums, np.ndarray]:
        """The whitened scores of the shifts that the model cannot imitate, and those shifts."""

        def add_up(predictor: Predictor, block: Block) -> tuple:
            precision = _precision(predictor)
            by_t = block.weigh(self._family.information(predictor.t)[0] * precision)
            total = block.weigh(self._shift_scores(block)).sum()
            return total, (by_t * precision).sum(), predictor.gradient(by_t)

        def terms(block: Block) -> np.ndarray:
            return self._placed(self._shift_scores(block), block)

        totals, information, cross = self._by_group(add_up)
        sums = self._adjusted(_Sums(totals, np.diag(information), terms), cross)
        units = np.sqrt(information.clip(1e-300))
        variances, vectors = np.linalg.eigh(sums.covariance / np.outer(units, units))
        if not (kept := variances > _FITTED_EXACTLY).any():
            raise NotAvailableError(_SATURATED)
        shifts = (vectors[:, kept] / np.sqrt(variances[kept])).T / units
        return sums.combined(shifts), shifts

    def score_test_of_shifts(self) -> ChiSquareTest:
        """Test the groups' indicators as further shared columns, without fitting them."""
        sums, shifts = self._shifts
        return ChiSquareTest(float(sums.total @ sums.total), self._pvalue(sums), len(shifts))

    def ratio_test_of_shifts(self) -> ChiSquareTest:
        """Test them by refitting the model."""
        problem, shifts = self.fit.problem, linalg.orth(self._shifts[1].T).T
        layout, first = problem.spec.layout, len(problem.names.columns)
        blocks = problem.blocks.transformed(partial(self._with_columns, shifts))
        names = [f"group contrast {j + 1}" for j in range(len(shifts))]
        wider = replace(
            problem,
            blocks=blocks,
            moments=measure_moments(blocks, problem.counts),
            names=replace(
                problem.names,
                columns=[*problem.names.columns, *names],
                terms=[*problem.names.terms, *names],
            ),
            design=None,
        ).changed(
            layout=replace(layout, shared=(*layout.shared, *range(first, first + len(shifts)))),
            allow_crossing=False,
        )
        start = np.insert(self.fit.params, len(layout.shared), np.zeros(len(shifts)))
        try:
            solution = solve(wider, start=start).solution
        except SeparationError:
            solution = None
        if solution is None or not solution.converged:
            raise NotAvailableError("The model with the groups' indicators has no finite optimum.")
        return ratio_test(
            self.fit.solution.value - solution.value, np.ones(len(shifts)), self.reference
        )

    def _with_columns(self, shifts: np.ndarray, block: Block) -> Block:
        return block._replace(exog=stack([block.exog, shifts[:, self.group_of(block)]]))

    # Hosmer and Lemeshow's test

    def classical_pearson_test(self) -> ChiSquareTest:
        """Refer Pearson's statistic to Fagerland and Hosmer's chi-square."""
        observed, expected = self.counts
        statistic = float(np.sum((observed - expected) ** 2 / expected.clip(1e-300)))
        if (df := self._nominal_df(expected.size)) < 1:
            raise NotAvailableError(_SATURATED)
        return ChiSquareTest(statistic, Reference().wald_pvalue(statistic, df), df)

    def _nominal_df(self, n_cells: int) -> int:
        return n_cells - self.n_groups - len(self.fit.problem.counts)

    def pearson_test(self, cells: np.ndarray) -> ChiSquareTest:
        """Refer it to its own distribution. Each row of `cells` marks some to be taken as one."""

        def add_up(predictor: Predictor, block: Block) -> tuple:
            p = self._family.probabilities(predictor.t)
            by_cut = predictor.jacobian(block.weigh(self._family.cumulative(predictor.t)[1]))
            return block.weigh(p) @ p.T, -np.diff(by_cut, prepend=0, append=0).T

        def terms(block: Block) -> np.ndarray:
            return self._placed(self._residuals(self._predictor(block), block), block)

        observed, expected = (each.ravel() for each in self.counts)
        products, cross = self._by_group(add_up)
        raw = _Sums(observed - expected, np.diag(expected) - linalg.block_diag(*products), terms)
        sums = self._adjusted(raw, np.vstack(cross))
        sums = sums.combined(cells / np.sqrt(cells @ expected)[:, None])
        if sums.covariance.trace() < len(cells) * _FITTED_EXACTLY:
            raise NotAvailableError(_SATURATED)
        df = max(self._nominal_df(len(cells)), 1)
        return ChiSquareTest(float(sums.total @ sums.total), self._pvalue(sums), df)


def _precision(predictor: Predictor) -> np.ndarray | float:
    return 1.0 if predictor.precision is None else predictor.precision
