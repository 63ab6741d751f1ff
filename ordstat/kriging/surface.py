"""From warped inputs to a process: the structure of a model, and its fitted surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ordstat.kriging.inputs import Input
from ordstat.kriging.kernels import KERNELS
from ordstat.kriging.observations import Observations
from ordstat.kriging.process import Process
from ordstat.kriging.warps import Warp


def consecutive(sizes: Sequence[int], first: int = 0) -> list[slice]:
    """Return adjoining slices of the given sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=first))]


@dataclass(frozen=True)
class Parameters:
    """What the search chooses.

    Attributes
    ----------
    ranges : ndarray
        One for each input.
    shapes : list of ndarray
        One for each input's warp.
    amplitude : ndarray
        The noise's share of the process's variance, if the noise is estimated; the variance
        of the standardised process, if the noise is given; and empty without noise.
    free : ndarray or None
        The vector at which a search found them, unless they were given.
    """

    ranges: np.ndarray
    shapes: list[np.ndarray]
    amplitude: np.ndarray
    free: np.ndarray | None = None


@dataclass(frozen=True)
class Structure:
    """Everything that defines a model but its rows and its parameters.

    Attributes
    ----------
    inputs : list of Input
    kernel : str
    trend : {"constant", "linear"}
    sloped : list of int
        The inputs that have a slope in the trend.
    noise : {"estimated", "given", "zero"}
    alpha : float
    """

    inputs: list[Input]
    kernel: str
    trend: str
    sloped: list[int]
    noise: str
    alpha: float

    @cached_property
    def warps(self) -> list[Warp]:
        """The warp of each input."""
        return [each.warp for each in self.inputs]

    @cached_property
    def coordinates(self) -> list[slice]:
        """Which coordinates of a point belong to each input."""
        return consecutive([warp.n_coordinates for warp in self.warps])

    def basis(self, located: Sequence[np.ndarray]) -> np.ndarray:
        """Return the trend's columns, given the coordinates of each input."""
        constant = np.ones((*located[0].shape[:-1], 1))
        return np.concatenate([constant, *(located[j] for j in self.sloped)], axis=-1)


@dataclass(frozen=True)
class NewRows:
    """Rows to predict: their correlations with the observations, and their trend's columns."""

    values: np.ndarray
    imputations: Sequence[int]
    correlation: np.ndarray
    basis: np.ndarray


class Surface:
    """A model conditioned on its observations, at given parameters."""

    def __init__(self, structure: Structure, data: Observations, parameters: Parameters) -> None:
        self.structure, self.data, self.parameters = structure, data, parameters
        located = [
            warp.locate(data.values[:, j], parameters.shapes[j])
            for j, warp in enumerate(structure.warps)
        ]
        points = np.vstack([each.T / parameters.ranges[j] for j, each in enumerate(located)]).T
        variance, noise_ratio = None, parameters.amplitude.sum()
        if structure.noise == "given":
            variance = parameters.amplitude[0]
            noise_ratio = data.noise / variance
        kernel, basis = KERNELS[structure.kernel], structure.basis(located)
        self.process = Process(kernel, points, basis, data.response, noise_ratio, variance)

    @property
    def loglike(self) -> float:
        """The log-likelihood of the response in the caller's units."""
        return float(self.process.loglike - len(self.data) * np.log(self.data.scale))

    @property
    def is_trend_exact(self) -> bool:
        """Whether the trend alone fits to rounding, leaving the process no variance."""
        return self.process.variance < 1e-20

    def correlate(self, values: np.ndarray, imputations: Sequence[int]) -> NewRows:
        """Correlate encoded rows with the observations, imputing each input's absent levels."""
        structure, process = self.structure, self.process
        correlation, located = np.ones((len(values), len(self.data))), []
        for j, warp in enumerate(structure.warps):
            distinct, row_of = np.unique(values[:, j], return_inverse=True)
            places = warp.place(distinct, self.parameters.shapes[j], imputations[j])
            trained = process.points[:, structure.coordinates[j]]
            correlation *= process.kernel.between(places / self.parameters.ranges[j], trained)[
                row_of
            ]
            located.append(places[row_of])
        return NewRows(values, imputations, correlation, structure.basis(located))
