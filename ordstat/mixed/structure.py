"""Which random effects there are, and how their covariance is written as parameters."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ordstat.exceptions import NotAvailableError
from ordstat.objective.blocks import Block
from ordstat.results.parameters import Parameter

INTERCEPT = "Intercept"
MAX_QUADRATURE_EFFECTS = 3


@dataclass(frozen=True)
class RandomTerm:
    """Correlated effects that vary between the groups of one factor.

    Attributes
    ----------
    factor : str
        The grouping factor's name.
    names : tuple of str
        The effects' names.
    columns : tuple of int
        Their columns in the design of the random slopes, with -1 for the intercept.
    """

    factor: str
    names: tuple[str, ...]
    columns: tuple[int, ...]

    def __str__(self) -> str:
        slopes = [name for name, j in zip(self.names, self.columns, strict=True) if j >= 0]
        return f"({' + '.join(['1' if -1 in self.columns else '0', *slopes])} | {self.factor})"


@dataclass(frozen=True)
class GroupingFactor:
    """A factor's groups and their sizes, and the factors `within` whose groups they each lie."""

    n_groups: int
    smallest: float
    median: float
    largest: float
    within: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class RandomStructure:
    """The terms, in the order of their factors, of which the first has the most groups.

    All the effects of a row have one block-diagonal covariance matrix. It is reported as each
    term's standard deviations and then its correlations.
    """

    terms: tuple[RandomTerm, ...]
    factors: dict[str, GroupingFactor]

    @cached_property
    def names(self) -> list[str]:
        """Each effect's name."""
        return [name for term in self.terms for name in term.names]

    @cached_property
    def factor_of(self) -> np.ndarray:
        """The position of each effect's factor."""
        factors = list(self.factors)
        return np.array([factors.index(term.factor) for term in self.terms for _ in term.names])

    @cached_property
    def term_of(self) -> np.ndarray:
        """The position of each effect's term."""
        return np.array([j for j, term in enumerate(self.terms) for _ in term.names])

    @cached_property
    def columns(self) -> list[int]:
        """Each effect's column in the design of the random slopes, or -1."""
        return [column for term in self.terms for column in term.columns]

    @property
    def allows_quadrature(self) -> bool:
        """Whether the likelihood is a product of integrals that have few dimensions."""
        return len(self.factors) == 1 and len(self.names) <= MAX_QUADRATURE_EFFECTS

    def effects_of(self, factor: str) -> np.ndarray:
        """Return the positions of one factor's effects."""
        return np.flatnonzero(self.factor_of == list(self.factors).index(factor))

    @cached_property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and column, in the lower triangle of the covariance, of each parameter."""
        pairs = []
        for number in range(len(self.terms)):
            effects = np.flatnonzero(self.term_of == number)
            pairs += [(j, j) for j in effects] + [(b, a) for a, b in combinations(effects, 2)]
        rows, columns = np.array(pairs).T
        return rows, columns

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.entries[0])

    @cached_property
    def is_sd(self) -> np.ndarray:
        """Marks the parameters that are standard deviations."""
        return np.equal(*self.entries)

    def parameters(self) -> list[Parameter]:
        """Describe the parameters."""
        described = []
        for row, column in zip(*self.entries, strict=True):
            factor = self.terms[self.term_of[row]].factor
            kind = "sd" if row == column else "corr"
            effects = ",".join(self.names[j] for j in sorted({row, column}))
            described.append(Parameter(f"{kind}[{effects}|{factor}]", kind, factor, effects))
        return described

    def design(self, block: Block) -> np.ndarray:
        """Return what each effect multiplies in each row."""
        ones = np.ones((1, block.n_rows))
        return (ones if block.random is None else np.vstack([block.random, ones]))[self.columns]

    def triangle(self, values: np.ndarray) -> np.ndarray:
        """Return the lower triangular matrix that has one value for each parameter."""
        matrix = np.zeros((len(self.names),) * 2)
        matrix[self.entries] = values
        return matrix

    def _split(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below = self.triangle(np.where(self.is_sd, 0.5, params))
        return params[self.is_sd], below + below.T

    def covariance(self, params: np.ndarray) -> np.ndarray:
        """Return the covariance matrix of these standard deviations and correlations."""
        sds, correlations = self._split(params)
        return correlations * np.outer(sds, sds)

    def covariance_derivatives(self, params: np.ndarray) -> np.ndarray:
        """Return its derivative in each parameter, along a first axis."""
        sds, correlations = self._split(params)
        halves = np.zeros((self.size, *correlations.shape))
        for half, row, column in zip(halves, *self.entries, strict=True):
            if row == column:
                half[row] = correlations[row] * sds
            else:
                half[row, column] = sds[row] * sds[column]
        return halves + halves.transpose(0, 2, 1)

    def at_boundary(self, params: np.ndarray) -> np.ndarray:
        """Mark standard deviations of 0 with their correlations, and correlations of 1 or -1."""
        (rows, columns), is_zero = self.entries, params[self.is_sd] == 0
        return is_zero[rows] | is_zero[columns] | (~self.is_sd & (np.abs(params) == 1))

    def singular_terms(self, params: np.ndarray) -> list[RandomTerm]:
        """Return the terms whose covariance matrix is singular."""
        sds, correlations = self._split(params)
        return [
            term
            for number, term in enumerate(self.terms)
            if not sds[own := self.term_of == number].all()
            or np.linalg.eigvalsh(correlations[np.ix_(own, own)])[0] < 1e-13
        ]

    def intraclass(self, params: np.ndarray, error_variance: float) -> dict[str, float]:
        """Return, for each factor with an intercept, the latent correlation within its groups."""
        effects = zip(self.term_of, self.columns, params[self.is_sd], strict=True)
        variances = {self.terms[term].factor: sd**2 for term, column, sd in effects if column < 0}
        if not variances or np.isinf(error_variance):
            raise NotAvailableError(
                "The intraclass correlation needs a random intercept, and a link whose latent "
                "error has a variance, which the cauchit's lacks."
            )
        total = sum(variances.values()) + error_variance
        return {
            name: float(
                sum(variances.get(n, 0) for n in (name, *self.factors[name].within)) / total
            )
            for name in variances
        }

    def report(self, root: np.ndarray) -> np.ndarray:
        """Return the parameters of ``root @ root.T``. An effect of zero has no correlation."""
        sds = np.linalg.norm(root, axis=1)
        units = root / np.where(sds > 0, sds, 1)[:, None]
        correlations = (units @ units.T)[self.entries]
        correlations = np.where(
            np.abs(correlations) > 1 - 1e-14, np.sign(correlations), correlations
        )
        return np.where(self.is_sd, sds[self.entries[0]], correlations)

    def report_moves(self, root: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Return how they change as `root` moves by each of some matrices, a column for each.

        A parameter at the end of its range does not change.
        """
        (rows, columns), params = self.entries, self.report(root)
        sds = np.where(params[self.is_sd] > 0, params[self.is_sd], np.inf)
        halves = moves @ root.T / np.outer(sds, sds)
        relative = (halves + halves.transpose(0, 2, 1))[:, rows, columns]
        growth = relative[:, self.is_sd] / 2
        of_correlations = relative - params * (growth[:, rows] + growth[:, columns])
        of_correlations[:, np.abs(params) == 1] = 0
        return np.where(self.is_sd, params * growth[:, rows], of_correlations).T
