"""Mixed models, and what R's ``clmm``, ``clmm2`` and ``glmer`` make of them.

    python -m validation.agreement.regenerate mixed

rewrites ``validation/reference/mixed.json``, and needs ``Rscript`` on the PATH.
``python -m validation.agreement.mixed`` prints the differences from those figures.
"""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.formula.api import ordinal
from validation import markdown
from validation.agreement import datasets

FOLDER = Path(__file__).parents[1]
REFERENCE = FOLDER / "reference" / "mixed.json"


def simulate_pupils(n_schools=12, seed=0):
    """Return pupils' ratings, with classes in schools and raters crossed with both."""
    random = np.random.default_rng(seed)
    room = np.repeat(np.arange(4 * n_schools), random.integers(1, 20, 4 * n_schools))
    school, n_rows = room // 4, len(room)
    x, rater = random.normal(size=n_rows), random.integers(15, size=n_rows)
    treated = random.integers(2, size=n_rows)
    intercepts, slopes = random.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.6]], room[-1] + 1).T
    latent = (0.8 + slopes[room]) * x + 0.5 * treated + intercepts[room]
    latent += random.normal(size=n_schools)[school] + 0.7 * random.normal(size=15)[rater]
    y = np.digitize(latent + random.logistic(size=n_rows), [-1.5, 0, 1.5])
    columns = {"y": y, "high": (y > 1).astype(int), "x": x, "treated": treated, "room": room}
    columns |= {"school": school, "stream": room % 4, "rater": rater}
    columns |= {"exposure": random.normal(size=n_rows) / 2, "copies": random.integers(1, 4, n_rows)}
    return pd.DataFrame(columns)


class Case(NamedTuple):
    """A model in ordstat's terms, and the R call that fits it to ``data``."""

    data: str
    formula: str
    options: dict
    call: str


def _clmm(data, formula, nodes=1, arguments="", **options):
    call = f"clmm({formula}, data = data, nAGQ = {nodes}{arguments})"
    return Case(data, formula, {"quadrature": nodes, **options}, call)


def _clmm2(location, arguments, **options):
    control = "clmm2.control(grtol = 1e-7, gradTol = 1e-9, maxIter = 200)"
    call = f"clmm2(rating ~ {location}, {arguments}, random = factor(judge), data = data, "
    call += f"nAGQ = 15, Hess = TRUE, control = {control})"
    return Case("wine", WINE, options, call)


def _glmer(terms, nodes):
    control = "glmerControl('bobyqa', tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9))"
    formula = f"high ~ x + treated + {terms}"
    call = f"glmer({formula}, data, binomial, nAGQ = {nodes}, control = {control})"
    return Case("pupils", formula, {"quadrature": nodes}, call)


WINE, PUPILS = "rating ~ temp + contact + (1 | judge)", "y ~ x + treated + "
CASES = {
    "wine, Laplace": _clmm("wine", WINE),
    "wine, 3 nodes": _clmm("wine", WINE, 3),
    "wine, default": _clmm("wine", WINE, 25)._replace(options={}),
    # At a variance of zero, clmm's "cloglog" gives the fit of clm's "loglog", and the reverse.
    **{
        f"wine, {link}": _clmm("wine", WINE, 10, f", link = '{theirs}'", link=link)
        for link, theirs in {"probit": "probit", "loglog": "cloglog", "cloglog": "loglog"}.items()
    },
    **{
        f"wine, {name}": _clmm("wine", WINE, 1, f", threshold = '{name}'", threshold_structure=name)
        for name in ("symmetric", "equidistant")
    },
    "wine, freed": _clmm2("temp", "nominal = ~ contact", free_features="contact"),
    "wine, scale": _clmm2("temp + contact", "scale = ~ temp", scale="~ temp"),
    "soup, Laplace": _clmm("soup", "SURENESS ~ PROD + (1 | RESP)"),
    "soup, default": _clmm("soup", "SURENESS ~ PROD + (1 | RESP)", 15)._replace(options={}),
    "soup, slope": _clmm("soup", "SURENESS ~ PROD + (1 + PROD | RESP)"),
    "soup, by category": _clmm("soup", "SURENESS ~ PROD + (0 + PROD | RESP)"),
    "nested": _clmm("pupils", PUPILS + "(1 | school/stream)"),
    "crossed": _clmm("pupils", PUPILS + "(1 | room) + (1 | rater)"),
    "slope, nested and crossed": _clmm(
        "pupils", PUPILS + "(1 + x | room) + (1 | school) + (1 | rater)"
    ),
    "offset and weights": Case(
        "pupils",
        PUPILS + "(1 | room)",
        {"quadrature": 1, "offset": "exposure", "freq_weights": "copies"},
        f"clmm({PUPILS}offset(exposure) + (1 | room), data = data, weights = copies)",
    ),
    "two levels, 15 nodes": _glmer("(1 | room)", 15),
    "two levels, uncorrelated": _glmer("(x || room) + (1 | rater)", 1),
}


@cache
def load(name):
    """Return a case's data."""
    return simulate_pupils() if name == "pupils" else datasets.load(name)


@cache
def reference():
    """Return R's figures for each case."""
    return json.loads(REFERENCE.read_text())


def differences(name):
    """Return the largest differences from R in each kind of figure; in the errors, relatively."""
    case, theirs = CASES[name], reference()[name]
    result = ordinal(case.formula, load(case.data), **case.options).fit()
    slopes = result.summary_frame().query("kind in ('shared', 'scale')")
    ours = {
        "llf": result.llf,
        "slopes": slopes["estimate"],
        "cuts": result.thresholds,
        "freed": result.effective_coefficients[result.free_features].to_numpy().ravel(),
        "random": np.sort(result.random_params),
        "modes": np.sort(np.concatenate([np.ravel(e) for e in result.random_effects.values()])),
    }
    found = {
        key: np.abs(np.asarray(ours[key]) - theirs[key]).max() for key in ours if theirs.get(key)
    }
    return found | {"errors": np.abs(slopes["std_error"] / theirs["errors"] - 1).max()}


def regenerate() -> None:
    """Run R on every case, and store its figures."""
    with tempfile.TemporaryDirectory() as folder:
        pupils, calls = Path(folder) / "pupils.csv", Path(folder) / "calls.txt"
        load("pupils").to_csv(pupils, index=False)
        calls.write_text("".join(f"{case.data}\t{case.call}\n" for case in CASES.values()))
        command = ["Rscript", "--vanilla", FOLDER / "r" / "mixed.R", pupils, calls]
        figures = subprocess.check_output(command, text=True).splitlines()
    lines = [f"{json.dumps(name)}: {each}" for name, each in zip(CASES, figures, strict=True)]
    REFERENCE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    table = pd.DataFrame({name: differences(name) for name in CASES}).T
    rows = table.map(lambda value: "" if np.isnan(value) else f"{value:.0e}").reset_index()
    markdown.print_table("Mixed models against R", ["case", *table.columns], rows.to_numpy())
