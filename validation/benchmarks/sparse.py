"""Time the all-threshold fit of sparse matrices against mord's, and a million columns alone.

Run ``python -m validation.benchmarks.sparse``. It rewrites its table in the performance page.
"""

import numpy as np
from mord import LogisticAT
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from ordstat import GeneralizedOrdinalModel
from ordstat.sklearn import OrdinalClassifier
from validation.benchmarks.timing import best_time, duration, publish, times

ENTRIES, N_LEVELS = 30, 5


def scattered(random, n_rows, n_columns):
    """Draw normal entries, in columns that are all equally likely."""
    size = n_rows * ENTRIES
    places = np.arange(size) // ENTRIES, random.integers(n_columns, size=size)
    return sparse.csr_matrix((random.normal(size=size), places), (n_rows, n_columns))


def text(random, n_rows, n_columns):
    """Draw words whose frequencies follow Zipf's law, and weight them by tf-idf."""
    size = n_rows * ENTRIES
    places = np.arange(size) // ENTRIES, (n_columns ** random.random(size)).astype(int) - 1
    counts = sparse.csr_matrix((np.ones(size), places), (n_rows, n_columns))
    return TfidfTransformer().fit_transform(counts)


def simulate(design, n_rows, n_columns):
    random = np.random.default_rng()
    x = design(random, n_rows, n_columns)
    latent = x @ random.normal(size=n_columns)
    latent = 2 * latent / latent.std() + random.logistic(size=n_rows)
    return np.searchsorted(np.quantile(latent, np.arange(1, N_LEVELS) / N_LEVELS), latent), x


def objective(y, x, slopes, cuts):
    """Return the all-threshold objective with alpha = 1, by neither package's code."""
    signs = np.where(y[:, None] > np.arange(len(cuts)), 1, -1)
    return np.logaddexp(0, signs * (cuts - (x @ slopes)[:, None])).sum() + slopes @ slopes / 2


def measure(design, n_rows, n_columns, has_peer):
    y, x = simulate(design, n_rows, n_columns)
    ours, result = best_time(lambda: GeneralizedOrdinalModel(y, x, loss="all_threshold").fit(), 2)
    classifier, _ = best_time(lambda: OrdinalClassifier(loss="all_threshold").fit(x, y), 2)
    assert result.converged
    row = [f"{n_rows:,} x {n_columns:,}, {design.__name__}", duration(ours), duration(classifier)]
    if not has_peer:
        return [*row, "", "", ""]
    theirs, peer = best_time(lambda: LogisticAT().fit(x, y))
    least = objective(y, x, result.params[:n_columns], result.params[n_columns:])
    excess = objective(y, x, peer.coef_, peer.theta_) - least
    return [*row, duration(theirs), times(theirs / ours), f"{excess:.1e}"]


def main():
    cases = [
        (scattered, 20_000, 20_000, True),
        (text, 20_000, 20_000, True),
        (text, 200_000, 1_000_000, False),
    ]
    header = ["data", "model", "classifier", "mord", "ratio", "mord's objective less ours"]
    publish("sparse", header, [measure(*case) for case in cases])


if __name__ == "__main__":
    main()
