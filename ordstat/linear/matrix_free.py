"""What becomes of the covariance of a fit that never formed a Gram matrix."""

from dataclasses import replace
from functools import partial

from ordstat.covariance.base import CovarianceEstimator
from ordstat.estimation.fitting import solve
from ordstat.estimation.matrix_free import implicit_columns
from ordstat.limits import MAX_DENSE_PARAMETERS
from ordstat.linalg.columns import SplitMatrix
from ordstat.linear.definition import Definition
from ordstat.linear.refits import Refits, estimates_of
from ordstat.results.deferred import DeferredEstimates
from ordstat.results.estimates import Estimates
from ordstat.threads import serial_blas


def without_gram(
    estimates: Estimates, definition: Definition, estimator: CovarianceEstimator
) -> Estimates:
    """Give a matrix-free fit its covariance when that is first asked for, or say why not."""
    size = definition.layout.size
    if size <= MAX_DENSE_PARAMETERS:
        return DeferredEstimates(estimates, partial(_measured, estimates, definition, estimator))
    reason = (
        f"Standard errors need a matrix over all {size:,} parameters, and the limit is "
        f'{MAX_DENSE_PARAMETERS:,}. Fit with cov_type="bootstrap", or use fewer columns.'
    )
    return replace(estimates, why_no_covariance=reason)


@serial_blas()
def _measured(
    estimates: Estimates, definition: Definition, estimator: CovarianceEstimator
) -> Estimates:
    fit = solve(definition.problem("A standard error"), start=estimates.params)
    return estimates_of(fit, estimator)


def is_too_wide_to_share(definition: Definition) -> bool:
    """Tell whether ``remove_data`` must drop the covariance, rather than check what it tells.

    The products of rare columns would give rows away, and past the limit cannot be checked.
    """
    if (rows := definition.training_data.rows) is None:
        return False
    exog = rows.matrices["exog"]
    is_wide = isinstance(exog, SplitMatrix) or definition.layout.size > MAX_DENSE_PARAMETERS
    return is_wide and implicit_columns(definition.spec, exog.T) is not None


def without_covariance(refits: Refits) -> Refits:
    """Return the same fit, with no covariance and nothing that rests on one."""
    estimates = refits.estimates
    estimates = estimates.bare if isinstance(estimates, DeferredEstimates) else estimates
    reason = estimates.why_no_covariance or (
        "remove_data() left out the covariance of so many columns, which could give rows away."
    )
    bare = replace(estimates, covariance=None, comparison_covariance=None, why_no_covariance=reason)
    return replace(refits, estimates=bare, known_uncrossed=reason if bare.crossing_rate else None)
