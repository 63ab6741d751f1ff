"""Write release_0_1.tar.xz: files and pickles from ordstat 0.1, and the figures that it gave.

Run it from this folder, with release 0.1 and the lowest version of every dependency, since
pandas reads the pickles of older versions but not of newer ones. The rows are simulated.
"""

import contextlib
import io
import json
import pickle
import tarfile
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
from release_figures import COLUMNS, figures_of, new_rows, read_rows
from scipy.special import expit  # noqa: F401
from sklearn.model_selection import GridSearchCV

from ordstat import GeneralizedOrdinalModel, NeuralOrdinalModel, OrdinalDistribution, WarpedKriging
from ordstat import summary_col as side_by_side
from ordstat.formula.api import ordinal
from ordstat.sklearn import (
    NeuralOrdinalClassifier,
    OrdinalClassifier,
    WarpedKrigingRegressor,
    get_scorer,
)

WORDS = ["low", "medium", "high", "top"]
KNOTS = [35, 60]
POINTS = {"east": 1.0, "north": 2.5, "west": 3.0}


def simulate(n=120):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "x": random.normal(size=n).round(2),
            "z": random.random(n).round(2),
            "age": random.integers(18, 90, n),
            "region": random.choice(["east", "north", "west"], n),
            "grade": random.choice(["a", "b", "c"], n),
            "w": random.integers(1, 4, n),
            "firm": random.integers(20, size=n),
            "wave": random.integers(8, size=n),
        },
        [f"row {j}" for j in range(n)],
    )
    latent = rows.x - rows.z + 0.02 * rows.age + 0.7 * (rows.region == "west") + 0.3 * rows.w
    rows["y"] = np.digitize(latent + random.logistic(size=n), [0, 1.4, 2.8])
    rows["word"] = np.array(WORDS)[rows.y]
    rows["narrow"] = np.where(rows.y == 1, rows.z / 2, rows.z)
    rows["gappy"] = rows.x.mask(np.arange(n) % 10 == 9)
    rows["height"] = (np.sin(4 * rows.z) + (rows.grade == "a") + random.normal(0, 0.1, n)).round(3)
    return rows


def stripped(results):
    results.remove_data()
    return results


def linear(rows):
    def fit(formula, cov_type=None, cov_kwds=None, data=rows, **options):
        return ordinal(formula, data, **options).fit(cov_type=cov_type, cov_kwds=cov_kwds)

    by_firm = {"groups": "firm"}
    days = pd.date_range("2020-01-01", periods=len(rows), tz="Europe/Paris")
    dated = rows.set_axis(pd.MultiIndex.from_arrays([days, rows.region], names=["day", "place"]))
    everything = "y ~ bs(age, df=4) + mo(w) + narrow"
    return {
        "bs": fit("y ~ bs(age, df=4) + bs(z, knots=[0.5], degree=2, lower_bound=0, upper_bound=1)"),
        "cr": fit("y ~ cr(age, df=3, constraints='center') + cc(z, df=3, constraints='center')"),
        "cr plain": fit("y ~ cr(age, knots=KNOTS) + cc(z, df=4)", alpha=0.5),
        "te": fit("y ~ te(cr(age, df=3), cc(z, df=3), constraints='center')"),
        "te plain": fit("y ~ te(bs(age, df=3), bs(center(z), df=3))", alpha=1),
        "center": fit("y ~ center(expit(x)) + standardize(np.log(age), ddof=1) + scale(z)"),
        "contrasts": fit("y ~ C(region, Sum) * x + C(w, Poly) + C(grade, Treatment('b'))"),
        "captured": fit("y ~ region.map(POINTS) + I(grade >= 'b') + Q('x')"),
        "other rows": fit("y ~ I(x - x.mean())"),
        "monotone": fit("word ~ mo(w) + mo(grade) + x", class_order=WORDS),
        "empty level": fit("word ~ x", class_order=["none", *WORDS], link="probit"),
        "intervals": fit("band ~ x", data=dated.assign(band=pd.cut(dated.y, [-1, 0, 1, 3]))),
        "missing": fit("y ~ gappy + z", subset=rows.age > 20, link="cloglog"),
        "scale": fit("y ~ x + z", scale="~ region + center(age)"),
        "equidistant": fit("y ~ x + z", threshold_structure="equidistant", free_features="z"),
        "offset": fit("y ~ x", offset="z", freq_weights="w", threshold_structure="symmetric"),
        "crossing": fit("y ~ narrow", free_features="narrow"),
        "not crossing": fit("y ~ narrow", free_features="narrow", allow_crossing=False),
        "autofit": ordinal("y ~ x + narrow + region", rows).autofit(),
        "adam": ordinal("y ~ x + z", rows).fit(method="adam"),
        "all threshold": fit("y ~ x + z", loss="all_threshold"),
        "hinge": fit("y ~ x + z", loss="immediate_threshold", margin="hinge"),
        "HC1": fit("y ~ x + z", "HC1"),
        "cluster": fit("y ~ x + z", "cluster", by_firm, free_features="z"),
        "two-way": fit("y ~ x", "cluster", {"groups": ["firm", "wave"]}),
        "weighted": fit("y ~ x", sampling_weights="w"),
        "survey": fit("y ~ x", "survey", {"strata": "region", "psu": "wave"}, sampling_weights="w"),
        "bootstrap": fit("y ~ x", "bootstrap", {"n_boot": 20}),
        "cluster bootstrap": fit("y ~ x + mo(w)", "bootstrap", {"n_boot": 20, **by_firm}),
        "no data": stripped(fit(everything, free_features="narrow", offset="z")),
        "no data, cluster": stripped(fit("y ~ x + z", "cluster", by_firm, free_features="z")),
        "no data, survey": stripped(fit("y ~ x", "survey", {"strata": "region", "psu": "wave"})),
        "dask": fit("y ~ center(x) + region", "cluster", by_firm, dd.from_pandas(rows, 2)),
        "arrays": GeneralizedOrdinalModel(rows.y.to_numpy(), rows[COLUMNS].to_numpy()).fit(),
        "frame": GeneralizedOrdinalModel(rows.y, rows[["x", "region"]]).fit(),
        "unfitted": ordinal("y ~ bs(age, df=4) + mo(w) + z", rows, free_features="z", scale="~ x"),
    }


def network(rows):
    def model(formula, **options):
        return NeuralOrdinalModel.from_formula(formula, rows, hidden=(4,), **options)

    arrays = rows.y.to_numpy(), rows[COLUMNS].to_numpy()
    return {
        "network": model("word ~ bs(age, df=4) + region", class_order=WORDS).fit(random_state=1),
        "network, cheng": model("y ~ gappy", head="cheng", freq_weights="w").fit(random_state=2),
        "network, no data": stripped(model("y ~ center(x)", head="corn").fit(random_state=3)),
        "network, arrays": NeuralOrdinalModel(*arrays, hidden=(3, 2), activation="relu").fit(
            random_state=4, early_stopping=False
        ),
        "network, unfitted": model("word ~ center(gappy) + scale(z) + grade", class_order=WORDS),
        "network, unfitted on arrays": NeuralOrdinalModel(*arrays, head="corn"),
    }


def kriging(rows):
    def model(formula, **options):
        return WarpedKriging.from_formula(formula, rows[:40], **options)

    arrays = rows.height.to_numpy()[:30], rows[COLUMNS].to_numpy()[:30]
    return {
        "kriging": model("height ~ center(z) + grade + region").fit(n_starts=1),
        "kriging, noise": model("height ~ z + w", warping=["none", "ordinal"], noise=0.01).fit(),
        "kriging, arrays": WarpedKriging(*arrays, kernel="exp", trend="linear", noise=0).fit(),
        "kriging, no data": stripped(model("height ~ z + grade").fit(n_starts=1)),
        "kriging, unfitted": model("height ~ center(z) + x + grade + region", noise=0.01),
        "kriging, unfitted on arrays": WarpedKriging(*arrays, ["none", "kumaraswamy"]),
    }


def others(rows, fits):
    fit, X = fits["cluster"], rows[COLUMNS]
    search = GridSearchCV(OrdinalClassifier(), {"alpha": [1]}, scoring=get_scorer("neg_log_loss"))
    return {
        "levels": fits["empty level"].levels,
        "Brant test": fit.brant_test(),
        "ratio test": fits["bs"].compare_lr_test(ordinal("y ~ 1", rows).fit()),
        "prediction": fit.get_prediction(rows[:3]),
        "average prediction": fits["contrasts"].average_prediction("region"),
        "marginal effects": fits["contrasts"].get_margeff(),
        "summary": fit.summary(),
        "summary2": fit.summary2(),
        "side by side": side_by_side([fit, fits["HC1"]]),
        "distribution": fits["monotone"].predict_distribution(rows[:3]),
        "level fits": OrdinalDistribution.from_level_fits([[1, 2, 1], [0, 1, 3]], WORDS[:3]),
        "kriging prediction": fits["kriging"].get_prediction(rows[:3]),
        "classifier": OrdinalClassifier(class_order=WORDS).fit(X, rows.word),
        "classifier, numbers": OrdinalClassifier(prediction="median").fit(X, rows.y),
        "classifier, unfitted": OrdinalClassifier(alpha=2.0),
        "neural classifier": NeuralOrdinalClassifier(hidden=3, random_state=0).fit(X, rows.y),
        "regressor": WarpedKrigingRegressor(n_starts=1).fit(X[:30], rows.height[:30]),
        "search": search.fit(X, rows.y),
    }


def figures(case, thing, rows):
    found = {}
    for name, figure in figures_of(type(thing).__name__).items():
        # Only the figures that the release has for this object are recorded.
        with contextlib.suppress(AttributeError, TypeError, ValueError, KeyError):
            values = np.ravel(figure(thing, new_rows(case, rows))).tolist()
            found[name] = json.loads(json.dumps(values))
    return found


def main():
    warnings.simplefilter("ignore")
    text = simulate().to_csv()
    rows = read_rows(io.StringIO(text))
    fits = linear(rows) | network(rows) | kriging(rows)
    files, recorded = {"rows.csv": text.encode()}, {}
    for case, thing in (fits | others(rows, fits)).items():
        files[f"{case}.pickle"] = pickle.dumps(thing)
        if hasattr(thing, "save"):
            thing.save(file := io.BytesIO())
            files[f"{case}.ordstat"] = file.getvalue()
        opened = pickle.loads(files[f"{case}.pickle"])
        recorded[case] = [type(thing).__name__, figures(case, opened, rows)]
    files["figures.json"] = json.dumps(recorded).encode()
    with tarfile.open("release_0_1.tar.xz", "w:xz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main()
