"""A smooth function at many points, from its values at a few."""

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

_N_NODES = 14
_NODES = chebyshev.chebpts1(_N_NODES)


def interpolation(points: np.ndarray, width: float) -> tuple[np.ndarray, sparse.csr_array]:
    """Return rising nodes, and the weights that take a function's values there to the `points`.

    Each stretch of this `width` gets a polynomial through Chebyshev's nodes, unless it holds so
    few points that they can be the nodes themselves. For a distribution function whose spread is
    `width` the error is about 1e-11, or 1e-7 if it is Cauchy's.
    """
    distinct, position = np.unique(points, return_inverse=True)
    stretch = np.floor((distinct - distinct[0]) / width)
    nodes, blocks = [], []
    for part in np.split(distinct, np.flatnonzero(np.diff(stretch)) + 1):
        if len(part) <= _N_NODES:
            nodes.append(part)
            blocks.append(sparse.eye_array(len(part)))
            continue
        middle, reach = (part[-1] + part[0]) / 2, (part[-1] - part[0]) / 2
        at_points, at_nodes = (
            chebyshev.chebvander(x, _N_NODES - 1) for x in ((part - middle) / reach, _NODES)
        )
        nodes.append(middle + reach * _NODES)
        blocks.append(sparse.coo_array(np.linalg.solve(at_nodes.T, at_points.T).T))
    return np.concatenate(nodes), sparse.block_diag(blocks, format="csr")[position]
