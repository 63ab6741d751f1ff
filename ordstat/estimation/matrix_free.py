"""Which problems are solved without a Gram matrix, and what is then known of their columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordstat.estimation.specification import Specification
from ordstat.limits import MAX_COLUMNS, MAX_DENSE_PARAMETERS, MAX_IMPLICIT_BORDER_CELLS
from ordstat.linalg.columns import Columns, dense_part, exclusive_marks, sparse_marks
from ordstat.linalg.rank import are_dummies

# With more columns than this, conjugate gradients are faster than a Gram matrix and its factor.
MANY_COLUMNS = 1_000


def gram_needed_by(spec: Specification) -> str | None:
    """Name an option that conjugate gradients cannot serve, if the model has one."""
    options = {
        "the hinge margin": not spec.family.is_smooth,
        "a threshold structure": spec.structure is not None,
        "mo()": spec.monotone,
        "patterns or constraints": spec.has_equalities,
        "bias reduction": spec.bias_reduction,
        "unpenalised slopes": len(spec.penalty.spared(spec.layout.shared)) > MANY_COLUMNS,
    }
    return next((name for name, is_used in options.items() if is_used), None)


def has_many_dense(exog: Columns) -> bool:
    """Tell whether even the dense columns are too many to be worth a Gram matrix.

    Correlated columns take more iterations the more rows there are, so tall ones keep theirs.
    """
    n_columns, n_rows = dense_part(exog).shape
    return n_columns > max(MANY_COLUMNS, min(n_rows // 2, MAX_COLUMNS))


def implicit_columns(spec: Specification, exog: Columns) -> np.ndarray | None:
    """Mark the shared columns whose block of the Hessian is never formed, or return None.

    The dummies of a long term need no iteration, since their block is diagonal.
    """
    if (
        len(spec.layout.shared) <= MANY_COLUMNS
        or gram_needed_by(spec)
        or exclusive_marks(exog).any()
    ):
        return None
    marks = (sparse_marks(exog) | has_many_dense(exog))[spec.layout.selectors[0]]
    if np.count_nonzero(marks) <= MANY_COLUMNS:
        return None
    # Any dense columns are eliminated exactly, if there is room for their part of the border.
    for each in (marks, np.ones(len(marks), bool)):
        n_others = spec.layout.size - (n_own := np.count_nonzero(each))
        if n_others <= MAX_DENSE_PARAMETERS and n_others * n_own <= MAX_IMPLICIT_BORDER_CELLS:
            return each
    return None


@dataclass(frozen=True, eq=False)
class MarginalMoments:
    """What `ColumnMoments` tell of each column by itself. The columns are used as they are."""

    total: float
    mean: np.ndarray
    spread: np.ndarray
    is_sparse: np.ndarray
    is_exclusive: np.ndarray

    is_well_conditioned = True

    @property
    def is_dummy(self) -> np.ndarray:
        """Marks the columns whose moments are those of zeros and ones."""
        return are_dummies(self.mean, self.spread)

    def inverse_root(self, columns: Sequence[int], ridge: np.ndarray) -> np.ndarray:
        """Return no columns, so that a fit starts without slopes."""
        return np.empty((len(columns), 0))
