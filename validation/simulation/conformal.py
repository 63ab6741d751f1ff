"""Print the coverage and size of conformal sets, for models that are right and badly wrong.

python -m validation.simulation.conformal [--replicates N]
"""

import argparse

import numpy as np
from scipy import special

from ordstat import ConformalSets, OrdinalDistribution
from validation.markdown import print_table

CUTS = np.array([-3.5, -2.0, -0.7, 0.7, 2.0, 3.5])
COVERAGE, N_NEW = 0.9, 200


def _one_hot(p: np.ndarray) -> np.ndarray:
    return np.eye(p.shape[1])[p.argmax(axis=1)]


# Each turns the true probabilities into what a model reports, up to their sum.
MODELS = {
    "right": lambda p: p,
    "overconfident (log probabilities times 20)": lambda p: p**20,
    "certain of the mode (ties)": _one_hot,
    "rounded to tenths (ties)": lambda p: p.round(1),
    "the same for every row (ties)": np.ones_like,
    "shifted by two levels, with two peaks": lambda p: np.roll(p, 2, axis=1) ** 3,
}


def measure(model: str, n_calibration: int, replicates: int) -> np.ndarray:
    """Return the coverage of the model's own sets and of conformal ones, and the latter's size."""
    random, figures = np.random.default_rng(n_calibration), []
    for _ in range(replicates):
        location = 2.5 * random.standard_normal(n_calibration + N_NEW)
        truth = np.searchsorted(CUTS, location + random.logistic(size=len(location)))
        p = np.diff(special.expit(CUTS - location[:, None]), prepend=0, append=1)
        reported = OrdinalDistribution.from_level_fits(MODELS[model](p))
        new, labels = reported[n_calibration:], truth[n_calibration:]
        sets = ConformalSets(reported[:n_calibration], truth[:n_calibration], COVERAGE).predict(new)
        covered = [
            np.mean([label in each for label, each in zip(labels.tolist(), found, strict=True)])
            for found in (new.prediction_set(COVERAGE), sets)
        ]
        figures.append([*covered, np.mean([len(each) for each in sets])])
    return np.mean(figures, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=1_000)
    replicates, rows = parser.parse_args().replicates, []
    for model in MODELS:
        few, many = (measure(model, n, replicates) for n in (19, 499))
        rows.append([model, *(f"{x:.1%}" for x in (many[0], few[1], many[1])), f"{many[2]:.1f}"])
    header = ["model", "`prediction_set`", "conformal, 19 rows", "499 rows", "levels in a set"]
    print_table("Coverage of 90% sets", header, rows)


if __name__ == "__main__":
    main()
