"""Several networks of one shape, evaluated side by side, and their gradient.

Arrays are indexed by member network, then unit, then case. One batched product serves every
member, so that on small batches five networks cost little more than one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ordstat.threads import row_slices, thread_map


class Activation(NamedTuple):
    """A function applied in place, and its slope in terms of its output."""

    apply: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]


ACTIVATIONS = {
    "tanh": Activation(lambda x: np.tanh(x, out=x), lambda output: 1 - output * output),
    "relu": Activation(lambda x: np.maximum(x, 0, out=x), lambda output: output > 0),
}


class Layer(NamedTuple):
    """Views of one layer's parameters, for every member."""

    weights: np.ndarray
    biases: np.ndarray


@dataclass(frozen=True)
class Architecture:
    """The shape of one network.

    Attributes
    ----------
    widths : sequence of int
        The numbers of inputs, of units in each hidden layer, and of scores.
    n_cuts : int
        The number of output biases. A single score is shared by them all.
    """

    widths: Sequence[int]
    n_cuts: int
    activation: str

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The shape of each layer's weights and then its biases, in the order of storage."""
        shapes = [s for n_in, n_out in pairwise(self.widths) for s in [(n_out, n_in), (n_out, 1)]]
        return [*shapes[:-1], (self.n_cuts, 1)]

    @property
    def n_parameters(self) -> int:
        """The number of weights and biases."""
        return sum(map(math.prod, self.shapes))

    @property
    def n_units(self) -> int:
        """The number of values that a forward pass holds for each case."""
        return sum(self.widths) + self.n_cuts


class Ensemble:
    """Member networks, whose `parameters` are a row each and whose `layers` are views of them."""

    def __init__(self, architecture: Architecture, parameters: np.ndarray) -> None:
        self.architecture, self.parameters = architecture, parameters
        shapes = architecture.shapes
        pieces = np.split(parameters, np.cumsum(list(map(math.prod, shapes[:-1]))), axis=1)
        views = [
            x.reshape(len(parameters), *shape) for x, shape in zip(pieces, shapes, strict=True)
        ]
        self.layers = list(map(Layer, views[::2], views[1::2]))
        self._activation = ACTIVATIONS[architecture.activation]

    def __len__(self) -> int:
        return len(self.parameters)

    def holding(self, parameters: np.ndarray) -> Self:
        """Return an ensemble of the same shape around other parameters."""
        return type(self)(self.architecture, parameters)

    def forward(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Return the values of every layer, from `inputs` (a column per case) to the logits."""
        values = [inputs]
        for weights, biases in self.layers[:-1]:
            units = weights @ values[-1]
            units += biases
            values.append(self._activation.apply(units))
        weights, biases = self.layers[-1]
        return [*values, weights @ values[-1] + biases]

    def backward(self, values: list[np.ndarray], slope: np.ndarray, gradient: "Ensemble") -> None:
        """Fill `gradient` from a forward pass and the loss's `slope` by each logit."""
        for depth in reversed(range(len(self.layers))):
            weights = self.layers[depth].weights
            gradient.layers[depth].biases[:] = slope.sum(axis=2, keepdims=True)
            has_one_row = weights.shape[1] == 1
            if has_one_row:
                slope = slope.sum(axis=1, keepdims=True)
            gradient.layers[depth].weights[:] = slope @ values[depth].swapaxes(-1, -2)
            if depth:
                # An outer product is several times faster by broadcasting than by matmul.
                slope = (np.multiply if has_one_row else np.matmul)(weights.swapaxes(1, 2), slope)
                slope *= self._activation.slope(values[depth])

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Return the members' mean logits for `inputs` with a row per case, as cuts by cases."""
        blocks = row_slices(len(inputs), len(self) * self.architecture.n_units)
        means = thread_map(lambda rows: self.forward(inputs[rows].T)[-1].mean(axis=0), blocks)
        return np.hstack(list(means))
