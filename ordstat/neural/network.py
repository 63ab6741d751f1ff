"""Several networks of one shape, evaluated side by side, and their gradient.

Arrays are indexed by member network, then unit, then row. One batched product serves every
member, so that on small batches five networks cost little more than one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from ordstat.threads import row_slices, thread_map

Inputs: TypeAlias = np.ndarray | sparse.csr_array


class Activation(NamedTuple):
    """A function applied in place, and its derivative in terms of its output."""

    apply: Callable[[np.ndarray], np.ndarray]
    derivative: Callable[[np.ndarray], np.ndarray]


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
    activation : str
        The name of the hidden layers' activation.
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
        """The number of values that a forward pass holds for each row."""
        return sum(self.widths) + self.n_cuts


class Ensemble:
    """Member networks of one shape.

    Parameters
    ----------
    architecture : Architecture
        Their shape.
    parameters : ndarray of shape (n_members, n_parameters)
        Their weights and biases, of which the attribute `layers` holds views.
    """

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

    def with_parameters(self, parameters: np.ndarray) -> Self:
        """Make an ensemble of the same architecture.

        Parameters
        ----------
        parameters : ndarray of shape (n_members, n_parameters)
            Its weights and biases, which are not copied.

        Returns
        -------
        Ensemble
            The new ensemble.
        """
        return type(self)(self.architecture, parameters)

    def forward(self, inputs: Inputs) -> list[np.ndarray]:
        """Run the forward pass.

        Parameters
        ----------
        inputs : ndarray or sparse array, of shape (n_inputs, n_rows)
            The standardised columns.

        Returns
        -------
        list of ndarray
            The values of every layer, from the inputs to the logits.
        """
        values = [inputs]
        for weights, biases in self.layers[:-1]:
            units = _product(weights, values[-1])
            units += biases
            values.append(self._activation.apply(units))
        weights, biases = self.layers[-1]
        return [*values, _product(weights, values[-1]) + biases]

    def backward(self, values: list[np.ndarray], delta: np.ndarray, gradient: "Ensemble") -> None:
        """Backpropagate the loss's gradient.

        Parameters
        ----------
        values : list of ndarray
            What :meth:`forward` returned.
        delta : ndarray of shape (n_members, n_cuts, n_rows)
            The loss's derivative by each logit.
        gradient : Ensemble
            Its parameters are overwritten with the derivative by each of this ensemble's.
        """
        for depth in reversed(range(len(self.layers))):
            weights = self.layers[depth].weights
            gradient.layers[depth].biases[:] = delta.sum(axis=2, keepdims=True)
            has_one_row = weights.shape[1] == 1
            if has_one_row:
                delta = delta.sum(axis=1, keepdims=True)
            by_row = values[depth].swapaxes(1, 2) if depth else values[0].T
            gradient.layers[depth].weights[:] = _product(delta, by_row)
            if depth:
                # An outer product is several times faster by broadcasting than by matmul.
                delta = (np.multiply if has_one_row else np.matmul)(weights.swapaxes(1, 2), delta)
                delta *= self._activation.derivative(values[depth])

    def logits(self, inputs: Inputs) -> np.ndarray:
        """Average the members' logits.

        Parameters
        ----------
        inputs : ndarray or csr_array, of shape (n_rows, n_inputs)
            The standardised columns.

        Returns
        -------
        ndarray of shape (n_cuts, n_rows)
            The mean logit at each cut.
        """
        n_rows, n_units = inputs.shape[0], self.architecture.n_units
        if sparse.issparse(inputs):
            # Each block goes through all the first layer's weights, so there should be few.
            blocks = row_slices(n_rows, len(self) * (n_units - inputs.shape[1]), 2**14)
        else:
            blocks = row_slices(n_rows, len(self) * n_units)
        means = thread_map(lambda rows: self.forward(inputs[rows].T)[-1].mean(axis=0), blocks)
        return np.hstack(list(means))


def _product(stacked: np.ndarray, right: Inputs) -> np.ndarray:
    """Multiply each member's matrix by `right`, which SciPy can do only for all in one."""
    if isinstance(right, np.ndarray):
        return stacked @ right
    n_members, n_units, width = stacked.shape
    flat = stacked.reshape(n_members * n_units, width)
    return (flat @ right).reshape(n_members, n_units, right.shape[1])
