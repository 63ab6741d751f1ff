"""Simulated panels, and what ``survival::clogit`` makes of their stacked copies.

    python -m validation.agreement.regenerate fixed_effects

rewrites ``validation/reference/fixed_effects.json``, and needs ``Rscript`` on the PATH.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parents[1]
REFERENCE = FOLDER / "reference" / "fixed_effects.json"
SLOPES = {"x": 0.8, "z": -0.5, "treated": 0.6}


def simulate_panel(n_groups, sizes, n_levels=5, seed=0):
    """Return a panel whose groups' effects are correlated with ``x``.

    `sizes` has the fewest and the most rows of a group. The true slopes are `SLOPES`.
    """
    random = np.random.default_rng(seed)
    lengths = random.integers(sizes[0], sizes[1] + 1, n_groups)
    ids = np.repeat(np.arange(n_groups), lengths)
    effects, n_rows = random.normal(size=n_groups)[ids], len(ids)
    panel = pd.DataFrame(
        {
            "id": ids,
            "wave": np.arange(n_rows) - np.repeat(np.cumsum(lengths) - lengths, lengths),
            "x": effects + random.normal(size=n_rows),
            "z": random.normal(size=n_rows),
            "treated": (random.random(n_rows) < 0.4).astype(float),
            "exposure": random.normal(size=n_rows) / 2,
            "weight": random.integers(1, 5, n_groups)[ids] / 2,
            "village": ids // 4,
        }
    )
    latent = panel[list(SLOPES)] @ pd.Series(SLOPES) + effects + random.logistic(size=n_rows)
    return panel.assign(y=np.searchsorted(np.linspace(-2, 2, n_levels + 1)[1:-1] * 1.5, latent))


# Each has the arguments of its panel, the model's options and the column of its clusters.
CASES = {
    "balanced": ((150, (5, 5)), {}, "id"),
    "two waves": ((300, (2, 2)), {}, "id"),
    "unbalanced": ((120, (1, 12)), {}, "id"),
    "sixty waves": ((25, (45, 60)), {}, "id"),
    "two levels": ((150, (3, 6), 2), {}, "id"),
    "thirty levels": ((60, (3, 6), 30), {}, "id"),
    "offset": ((100, (2, 6)), {"offset": "exposure"}, "id"),
    "weights": ((100, (2, 6)), {"sampling_weights": "weight"}, "id"),
    "villages": ((120, (2, 6)), {}, "village"),
}


def regenerate() -> None:
    """Run R on every case, and store its figures."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "panel.csv"
        for name, (arguments, options, clusters) in CASES.items():
            panel = simulate_panel(*arguments)
            panel["cluster"] = panel[clusters]
            panel["exposure"] *= "offset" in options
            panel["copies"] = 2 * panel["weight"] if "sampling_weights" in options else 1
            panel.to_csv(path, index=False)
            command = ["Rscript", "--vanilla", FOLDER / "r" / "fixed_effects.R", path]
            figures[name] = json.loads(subprocess.check_output(command))
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in figures.items()]
    REFERENCE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
