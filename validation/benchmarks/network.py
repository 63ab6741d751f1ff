"""Compare NeuralOrdinalModel with its peers, and time it and OrdinalDistribution at scale.

Run ``python -m validation.benchmarks.network`` with the ``benchmark`` extra. It prints
Markdown tables.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skordinal import datasets
from skordinal.classifiers import NNOP, SVOR, LogisticAT

from ordstat import NeuralOrdinalModel, OrdinalDistribution
from ordstat.metrics import mean_absolute_rank_error
from ordstat.sklearn import NeuralOrdinalClassifier
from validation.benchmarks.timing import two_digits

DATA_SETS = ["balance_scale", "era", "esl", "lev", "swd"]
HEADS = ["coral", "cheng", "corn"]


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for cells in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print(f"| {' | '.join(cells)} |")


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


class Network:
    """NeuralOrdinalModel and its own labels, behind the peers' interface."""

    def __init__(self, head, seed):
        self.head, self.seed = head, seed

    def fit(self, X, y):
        self.results = NeuralOrdinalModel(y, X, head=self.head).fit(random_state=self.seed)

    def predict(self, X):
        return self.results.predict(X, which="median")


def contenders(seed):
    """Every method at its defaults. The peers need their inputs standardised for them."""
    ours = {f"ordstat, {head}": Network(head, seed) for head in HEADS}
    ours["ordstat, coral, most probable level"] = NeuralOrdinalClassifier(random_state=seed)
    peers = {
        "skordinal NNOP": NNOP(random_state=seed),
        "skordinal SVOR": SVOR(),
        "skordinal LogisticAT": LogisticAT(),
        "scikit-learn MLPClassifier": MLPClassifier(random_state=seed),
    }
    return ours | {name: make_pipeline(StandardScaler(), peer) for name, peer in peers.items()}


def compare_with_peers():
    trials = []
    for name in DATA_SETS:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        splits = StratifiedShuffleSplit(10, test_size=0.25, random_state=0).split(X, y)
        for seed, (train, test) in enumerate(splits):
            for method, estimator in contenders(seed).items():
                _, seconds = timed(estimator.fit, X[train], y[train])
                predicted = estimator.predict(X[test])
                error = mean_absolute_rank_error(y[test], predicted, class_order=np.unique(y))
                trials.append((method, name, seed, error, seconds))
    trials = pd.DataFrame(trials, columns=["method", "data", "split", "error", "seconds"])
    by_split = trials.pivot_table("error", "split", "method")
    rows = []
    for method, own in trials.groupby("method", sort=False):
        errors = [*own.groupby("data")["error"].mean()[DATA_SETS], own["error"].mean()]
        gaps = by_split[method] - by_split[f"ordstat, {HEADS[0]}"]
        gap = f"{gaps.mean():+.3f} ({gaps.sem():.3f})" if gaps.any() else ""
        rows.append([method, *(f"{e:.3f}" for e in errors), gap, two_digits(own["seconds"].mean())])
    header = ["Method", *DATA_SETS, "Mean", "Less coral (s.e.)", "Seconds per fit"]
    print_table("Mean absolute rank error over 10 splits", header, rows)


def train_at_scale(n_train=100_000, n_test=20_000):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_train + n_test, 20))
    signal = 2 * np.sin(2 * X[:, 0]) + 2 * X[:, 1] * X[:, 2] + X[:, 3:10].sum(axis=1) / 2
    latent = signal + rng.logistic(scale=0.5, size=len(X))
    cuts = np.quantile(latent, [0.2, 0.4, 0.6, 0.8])
    y = np.digitize(latent, cuts)
    rows = []
    for head in HEADS:
        network = Network(head, seed=0)
        _, seconds = timed(network.fit, X[:n_train], y[:n_train])
        error = mean_absolute_rank_error(y[n_train:], network.predict(X[n_train:]))
        crossing = network.results.crossing_rate
        rows.append([head, f"{error:.3f}", f"{crossing:.2%}", two_digits(seconds)])
    least = mean_absolute_rank_error(y[n_train:], np.digitize(signal[n_train:], cuts))
    rows.append(["the true model", f"{least:.3f}", "", ""])
    header = ["Head", "Test rank error", "Crossing rate", "Seconds"]
    print_table(f"Training on {n_train:,} rows and 20 columns", header, rows)


def summarise_at_scale(n_rows=1_000_000):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), n_rows)
    distribution = OrdinalDistribution(probabilities)
    steps = {
        "`OrdinalDistribution(p)`": lambda: OrdinalDistribution(probabilities),
        "`.to_frame()`": distribution.to_frame,
        "`.prediction_set(0.9)`": distribution.prediction_set,
    }
    rows = [
        [name, two_digits(np.median([timed(step)[1] for _ in range(5)]))]
        for name, step in steps.items()
    ]
    print_table(f"Summaries of {n_rows:,} five-level rows", ["Step", "Seconds"], rows)


if __name__ == "__main__":
    # NNOP and MLPClassifier often stop at their default iteration limits.
    warnings.simplefilter("ignore", ConvergenceWarning)
    compare_with_peers()
    train_at_scale()
    summarise_at_scale()
