"""Time ordstat beside every peer, from raw data to estimates with standard errors.

Run ``python -m validation.benchmarks.fits`` on an idle machine, with the ``benchmark`` extra and
``Rscript`` on the path. It rewrites the tables and the chart of the performance page.
"""

import subprocess
import tempfile
import tracemalloc
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import edi_kernels
import matplotlib.pyplot as plt
import mord
import numpy as np
import statsmodels.api as sm
from sklearn.svm import LinearSVC
from statsmodels.miscmodels.ordinal_model import OrderedModel

from ordstat import GeneralizedOrdinalModel
from ordstat.formula.api import ordinal
from validation.benchmarks.timing import (
    DOCS,
    REPEATS,
    as_frame,
    best_time,
    duration,
    publish,
    simulate,
)

R_PEERS = ("clm", "orm.fit", "polr", "VGAM")
EVERY_PEER = (*R_PEERS, "statsmodels", "edi", "edi (Newton)")
QUICK_PEERS = ("clm", "orm.fit", "edi", "edi (Newton)")


@dataclass
class Scenario:
    """A problem, and the peers that can fit it within a few minutes."""

    name: str
    shape: tuple | None
    peers: tuple
    options: dict = field(default_factory=dict)
    method: str | None = None

    def data(self):
        if self.shape is not None:
            return simulate(*self.shape)
        anes = sm.datasets.anes96.load_pandas().data
        return anes["PID"].to_numpy(), anes[
            ["selfLR", "age", "educ", "income", "logpopul"]
        ].to_numpy()


THRESHOLD = {"loss": "all_threshold"}
SCENARIOS = [
    Scenario("anes96, five terms", None, (*R_PEERS, "statsmodels")),
    Scenario("500 x 5", (500, 5), EVERY_PEER),
    Scenario("100,000 x 20", (100_000, 20), EVERY_PEER),
    Scenario("1,000,000 x 20", (1_000_000, 20), QUICK_PEERS),
    Scenario("20,000 x 200", (20_000, 200), QUICK_PEERS),
    Scenario("20,000 x 10, 200 levels", (20_000, 10, 200), QUICK_PEERS),
    Scenario("100,000 x 10, all distinct", (100_000, 10, None), ("orm.fit",)),
    Scenario(
        "100,000 x 20, two freed", (100_000, 20), ("clm", "VGAM"), {"free_features": [18, 19]}
    ),
    Scenario("100,000 x 20, all-threshold", (100_000, 20), ("mord",), THRESHOLD),
    Scenario("100,000 x 20, all-threshold, Adam", (100_000, 20), ("mord",), THRESHOLD, "adam"),
    Scenario("20,000 x 20, hinge", (20_000, 20), ("liblinear",), {**THRESHOLD, "margin": "hinge"}),
]


def fit_ordstat(make_model, scenario):
    result = make_model(**scenario.options).fit(method=scenario.method)
    return result, None if "margin" in scenario.options else result.bse


def time_in_r(peer, y, x, n_freed):
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([y, x.T]).astype(float).tofile(path := Path(folder) / "data")
        script = Path(__file__).parents[1] / "r" / "benchmark.R"
        command = ["Rscript", script, peer, path, *map(str, (*x.shape, n_freed, REPEATS))]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds, *slopes = map(float, output.split())
    return seconds, np.array(slopes)


def fit_statsmodels(y, x):
    result = OrderedModel(y, x, distr="logit").fit(method="bfgs", maxiter=1000, disp=False)
    return result.params[: x.shape[1]], result.bse


def fit_liblinear(y, x):
    """Expand each row to one for each cut. Wide cut columns make their penalty negligible."""
    cuts = np.tile(np.arange(y.max()), len(y))
    expanded = np.hstack([np.repeat(x, y.max(), axis=0), -10 * np.eye(y.max())[cuts]])
    model = LinearSVC(loss="hinge", fit_intercept=False, max_iter=10_000)
    return model.fit(expanded, np.repeat(y, y.max()) > cuts).coef_[0, : x.shape[1]]


def time_peer(peer, y, x, n_freed):
    """Return a peer's time and its shared slopes."""
    if peer in R_PEERS:
        return time_in_r(peer, y, x, n_freed)
    # edi takes only column-major floats, and is given them outside its time.
    edi = partial(edi_kernels.fast_ordinal_regression, np.asfortranarray(x), y + 1.0)
    fits = {
        "statsmodels": lambda: fit_statsmodels(y, x)[0],
        "edi": lambda: edi()["b"],
        "edi (Newton)": lambda: edi(optimization_alg="newton_raphson")["b"],
        "mord": lambda: mord.LogisticAT(alpha=1.0).fit(x, y).coef_,
        "liblinear": lambda: fit_liblinear(y, x),
    }
    return best_time(fits[peer])


def run(scenario):
    """Return ordstat's times, and each peer's time and distance from the optimum."""
    y, x = scenario.data()
    formula, frame = as_frame(y, x)
    interfaces = {
        "arrays": partial(GeneralizedOrdinalModel, y, x),
        "formula": partial(ordinal, formula, frame),
    }
    ours = {
        name: best_time(partial(fit_ordstat, make, scenario), 3)[0]
        for name, make in interfaces.items()
    }
    # The hinge has no standard errors, so its distances are in those of the logistic margin.
    exact = GeneralizedOrdinalModel(y, x, **scenario.options).fit()
    smooth = {name: value for name, value in scenario.options.items() if name != "margin"}
    errors = GeneralizedOrdinalModel(y, x, **smooth).fit().bse
    peers = {}
    for peer in scenario.peers:
        seconds, slopes = time_peer(peer, y, x, len(exact.free_features))
        distance = np.abs((slopes - exact.params[: len(slopes)]) / errors[: len(slopes)]).max()
        peers[peer] = seconds, distance
    print(scenario.name, ours, peers, flush=True)
    return ours, best_time(lambda: x.T @ x, 1)[0], peers


def extra_memory():
    """Return the peak of a large fit's own allocations, as a multiple of its input."""
    y, x = simulate(1_000_000, 20)
    tracemalloc.start()
    _ = GeneralizedOrdinalModel(y, x).fit().bse
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (x.nbytes + y.nbytes)


def draw(names, ratios, labels):
    figure, ax = plt.subplots(figsize=(7.5, 4), layout="constrained")
    ax.barh(names, np.subtract(ratios, 1), left=1, color="#31688e")
    for row, (ratio, label) in enumerate(zip(ratios, labels, strict=True)):
        ax.text(1.06 * max(ratio, 1), row, label, va="center", fontsize=9)
    ax.set(xscale="log", xlim=(min(1, 0.8 * min(ratios)), 4 * max(ratios)))
    ax.set_xlabel("Times as fast as the fastest peer")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


def main():
    warnings.simplefilter("ignore")
    headline, details, ratios, labels = [], [], [], []
    for scenario in SCENARIOS:
        ours, floor, peers = run(scenario)
        own = ours["arrays" if scenario.shape else "formula"]
        fastest = min(peers, key=lambda peer: peers[peer][0])
        ratios.append(peers[fastest][0] / own)
        labels.append(f"{ratios[-1]:.1f}x {fastest}")
        is_large = scenario.shape and scenario.shape[0] > 10_000
        multiple = f"{own / floor:.0f}" if is_large else ""
        peer = f"{fastest}, {duration(peers[fastest][0])}"
        headline.append(
            [scenario.name, *map(duration, ours.values()), multiple, peer, f"{ratios[-1]:.1f}x"]
        )
        details += [
            [scenario.name, peer, duration(seconds), f"{seconds / own:,.1f}x", f"{distance:.0e}"]
            for peer, (seconds, distance) in peers.items()
        ]
    publish(
        "fits",
        ["problem", "arrays", "formula", "multiple of `X.T @ X`", "fastest peer", "speed-up"],
        headline,
    )
    publish(
        "peers",
        ["problem", "peer", "time", "ordstat's speed-up", "distance from the optimum"],
        details,
    )
    publish(
        "memory",
        ["problem", "extra peak memory / input"],
        [["1,000,000 x 20", f"{extra_memory():.2f}"]],
    )
    draw([scenario.name for scenario in SCENARIOS], ratios, labels)


if __name__ == "__main__":
    main()
