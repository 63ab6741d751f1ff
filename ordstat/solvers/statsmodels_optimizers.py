"""statsmodels' own optimisers, run in whitened coordinates so that units don't matter."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.base.model import LikelihoodModel

from ordstat.linalg.hessian import Factor
from ordstat.solvers.common import Evaluation, Function, Progress, Solution

# The options that make each optimiser go on to the given tolerance.
OPTIMIZERS: dict[str, Callable[[float], dict[str, Any]]] = {
    "bfgs": lambda tol: {"gtol": tol},
    "lbfgs": lambda tol: {"pgtol": tol, "factr": 10.0},
    "cg": lambda tol: {"gtol": tol},
    "ncg": lambda tol: {"avextol": tol},
    "nm": lambda tol: {"xtol": tol, "ftol": tol**2},
    "powell": lambda tol: {"xtol": tol, "ftol": tol**2},
    "minimize": lambda tol: {"gtol": tol},
    "basinhopping": lambda tol: {"niter": 5},
}
_RESTARTS = 8


class _Whitened(LikelihoodModel):
    """The objective around a point, where its Hessian is the identity.

    The point itself has coordinates of one, because Nelder-Mead sizes its simplex by them.
    """

    def __init__(self, function: Function, origin: Evaluation, factor: Factor) -> None:
        super().__init__(np.zeros(1))
        self._function, self._origin, self._factor = function, origin, factor

    def evaluate(self, params: np.ndarray, order: int) -> Evaluation:
        return self._function(self._origin.point + self._factor.unwhiten(params - 1), order)

    def loglike(self, params: np.ndarray) -> float:
        # Their line searches cannot back away from an infinite value, but can from a high one.
        return max(self._origin.value - self.evaluate(params, 0).value, -self._origin.value)

    def score(self, params: np.ndarray) -> np.ndarray:
        here = self.evaluate(params, 1)
        is_allowed = here.value < 2 * self._origin.value
        return -self._factor.whiten(here.gradient) if is_allowed else 0 * params

    def hessian(self, params: np.ndarray) -> np.ndarray:
        return -self._factor.whiten(self._factor.whiten(self.evaluate(params, 2).hessian.dense()).T)


def run_optimizer(
    function: Function,
    start: Evaluation,
    method: str,
    maxiter: int,
    tol: float,
    is_optimal: Callable[[Evaluation, float], bool],
    progress: Progress,
) -> Solution:
    """Minimise without constraints, restarting in fresh coordinates until `is_optimal`."""
    here = function(start.point, 2)
    history: list[float] = []
    for _ in range(_RESTARTS):
        factor = here.hessian.damped_factor()
        if factor is None or len(history) >= maxiter:
            break
        model = _Whitened(function, here, factor)

        def record(params: np.ndarray, *_: Any, model: _Whitened = model) -> None:
            history.append(model.evaluate(params, 0).value)
            progress(history[-1])

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the verdict on convergence is `is_optimal`'s
            fitted = model.fit(
                np.ones(len(here.point)),
                method=method,
                maxiter=maxiter - len(history),
                disp=False,
                skip_hessian=True,
                callback=record,
                **OPTIMIZERS[method](tol),
            )
        here = min(model.evaluate(fitted.params, 2), here, key=lambda each: each.value)
        if is_optimal(here, 0.0):
            return Solution(here.point, here.value, True, history)
    return Solution(here.point, here.value, False, history)
