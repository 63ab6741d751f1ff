"""The penalised negative log-likelihood, as a function of one vector of free parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordstat.kriging.observations import Observations
from ordstat.kriging.process import JITTER
from ordstat.kriging.surface import Parameters, Structure, Surface, consecutive
from ordstat.kriging.warps import Unwarped

_RANGE_LIMITS = (1e-4, 1e4)
_NOISE_RATIO_LIMITS = (JITTER / 10, 1e4)
_VARIANCE_LIMITS = (1e-10, 1e8)
# The penalty on the log ranges is a wide normal prior.
_USUAL_RANGE, _RANGE_SPREAD = 2.0, 4.0
# Noise can pass for a surface that turns between each row and the next. So a range that spans
# fewer rows than this is costly.
_ROWS_IN_RANGE = 4.0
# The start that looks for fine detail has ranges that span this many rows.
_ROWS_IN_DETAIL = 5.0
# A range and a noise ratio for each start, in turn.
_STARTS = [(0.5, 1e-2), (0.05, 1e-2), (2.0, 1e-4), (0.3, 0.1), (1.0, 1e-3), (0.1, 0.3)]


@dataclass(frozen=True)
class Objective:
    """What a fit minimises. Its vector is the log ranges, the log amplitude, then the warps."""

    structure: Structure
    data: Observations

    @property
    def n_scales(self) -> int:
        """How many parameters come before those of the warps."""
        return len(self.structure.inputs) + (self.structure.noise != "zero")

    @property
    def amplitude_slice(self) -> slice:
        """Which free parameter is the log amplitude: none, without noise."""
        return slice(len(self.structure.inputs), self.n_scales)

    @cached_property
    def warp_slices(self) -> list[slice]:
        """Which free parameters belong to each input's warp."""
        return consecutive([warp.n_free for warp in self.structure.warps], self.n_scales)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lower and upper limit of each free parameter."""
        warps = self.structure.warps
        amplitude = _VARIANCE_LIMITS if self.structure.noise == "given" else _NOISE_RATIO_LIMITS
        scales = np.log([*[_RANGE_LIMITS] * len(warps), amplitude][: self.n_scales])
        limits = np.repeat([warp.free_limit for warp in warps], [warp.n_free for warp in warps])
        return np.vstack([scales, np.column_stack([-limits, limits])])

    def start(self, attempt: int) -> np.ndarray:
        """Return the vector from which a search sets out; each `attempt` has its own."""
        warps, data = self.structure.warps, self.data
        size, noise_ratio = _STARTS[attempt % len(_STARTS)]
        # Distances grow with the number of inputs, and the ranges must keep up.
        ranges = np.full(len(warps), size * np.sqrt(len(warps) / 2))
        if attempt > 2:
            ranges *= np.random.default_rng(attempt).lognormal(0, 0.7, len(warps))
        amplitude = 1.0 if self.structure.noise == "given" else noise_ratio
        scales = np.log(np.append(ranges, amplitude)[: self.n_scales])
        free = [w.start(data.values[:, j], data.response, attempt) for j, w in enumerate(warps)]
        return np.concatenate([scales, *free])

    def detailed(self, free: np.ndarray) -> np.ndarray:
        """Return `free` with ranges short enough to see detail between neighbouring rows."""
        warps = self.structure.warps
        continuous = [j for j, warp in enumerate(warps) if isinstance(warp, Unwarped)]
        detailed = free.copy()
        detailed[continuous] = np.log(_ROWS_IN_DETAIL) - np.log(len(self.data)) / max(
            len(continuous), 1
        )
        return np.clip(detailed, *self.bounds.T)

    def parameters(self, free: np.ndarray) -> Parameters:
        """Turn a vector into parameters."""
        warps = self.structure.warps
        shapes = [
            warp.shape(free[..., at]) for warp, at in zip(warps, self.warp_slices, strict=True)
        ]
        scales = np.exp(free[..., : self.n_scales])
        return Parameters(scales[..., : len(warps)], shapes, scales[..., len(warps) :], free)

    def plain_surface(self) -> Surface:
        """Return the surface at the first start, as one whose parameters were not searched for."""
        parameters = replace(self.parameters(self.start(0)), free=None)
        return Surface(self.structure, self.data, parameters)

    def penalty(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalty and its gradient."""
        warps, gradient = self.structure.warps, np.zeros_like(free)
        log_ranges = free[: len(warps)]
        departure = (log_ranges - np.log(_USUAL_RANGE)) / _RANGE_SPREAD
        short_range_cost = _ROWS_IN_RANGE / len(self.data) * np.exp(-log_ranges)
        total = 0.5 * departure @ departure + short_range_cost.sum()
        gradient[: len(warps)] = departure / _RANGE_SPREAD - short_range_cost
        for warp, at in zip(warps, self.warp_slices, strict=True):
            cost, gradient[at] = warp.penalty(free[at])
            total += cost
        return self.structure.alpha * total, self.structure.alpha * gradient

    def __call__(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and its gradient."""
        structure, parameters = self.structure, self.parameters(free)
        process = Surface(structure, self.data, parameters).process
        by_points, by_basis, by_log_ratio, by_log_variance = process.gradients()
        score = np.empty_like(free)
        for j, (warp, at) in enumerate(zip(structure.warps, self.warp_slices, strict=True)):
            own = structure.coordinates[j]
            score[j] = -(by_points[:, own] * process.points[:, own]).sum()
            by_located = by_points[:, own] / parameters.ranges[j]
            if j in structure.sloped:
                by_located += by_basis[:, 1 + structure.sloped.index(j), None]
            score[at] = warp.chain_gradient(self.data.values[:, j], free[at], by_located)
        is_given = structure.noise == "given"
        score[self.amplitude_slice] = by_log_variance - by_log_ratio if is_given else by_log_ratio
        penalty, by_penalty = self.penalty(free)
        return penalty - process.loglike, by_penalty - score
