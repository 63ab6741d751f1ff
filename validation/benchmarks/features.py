"""Time the report figures beside R's, and every feature at three sizes.

Run ``python -m validation.benchmarks.features`` on an idle machine, with ``Rscript`` on the path.
It rewrites its tables in the performance page.
"""

import io
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ordstat
from ordstat import GeneralizedOrdinalModel, NeuralOrdinalModel
from ordstat.formula.api import ordinal
from ordstat.sklearn import NeuralOrdinalClassifier, OrdinalClassifier
from validation.benchmarks.timing import as_frame, best_time, duration, publish, simulate, times

SIZES = (1_000, 100_000, 1_000_000)
WORDS = ["awful", "poor", "fair", "good", "great"]


def reports():
    formula, frame = as_frame(*simulate(20_000, 10))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "rows.csv", index=False)
        command = ["Rscript", Path(__file__).parents[1] / "r" / "benchmark_reports.R", path]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    result = ordinal(formula, frame).fit()
    jobs = {
        ("average marginal effects with errors", "`avg_slopes`"): result.get_margeff,
        ("profile intervals", "`confint`"): lambda: result.conf_int(method="profile"),
        ("likelihood-ratio test of freeing each term", "`nominal_test`"): result.parallel_test,
    }
    rows = []
    for ((name, peer), job), theirs in zip(jobs.items(), map(float, output.split()), strict=True):
        ours = best_time(job, 3)[0]
        rows.append([name, duration(ours), f"{peer}, {duration(theirs)}", times(theirs / ours)])
    publish("reports", ["job", "ordstat", "R", "speed-up"], rows)


def features(n_rows):
    """Return a function for each feature, on 20 columns and five levels."""
    y, x = simulate(n_rows, 20)
    formula, frame = as_frame(y, x)
    random = np.random.default_rng()
    frame["region"] = random.choice([f"region {j}" for j in range(8)], n_rows)
    frame["grade"] = np.digitize(x[:, 0] - x[:, 0].mean() + random.normal(size=n_rows), [-1, 0, 1])
    frame["word"] = np.array(WORDS)[y]
    groups, words = random.integers(n_rows // 20, size=n_rows), frame["word"].to_numpy(object)
    # Slopes that really differ, so that the constraints against crossing bind.
    narrowed = np.where(y == 2, (x[:, 0] + x[:, 0].mean()) / 2, x[:, 0])
    crossing = np.column_stack([narrowed, x[:, 1:]])

    def fit(exog=x, cov_type=None, cov_kwds=None, method=None, **options):
        model = GeneralizedOrdinalModel(y, exog, **options)
        return model.fit(method=method, cov_type=cov_type, cov_kwds=cov_kwds)

    def save_and_load():
        result.save(file := io.BytesIO())
        file.seek(0)
        return ordstat.load(file)

    result, by_formula = fit(), ordinal(formula + " + region", frame).fit()
    return {
        "fit, logit": fit,
        **{
            f"fit, {link}": lambda link=link: fit(link=link)
            for link in ("probit", "cloglog", "loglog", "cauchit")
        },
        "fit, Adam": lambda: fit(method="adam"),
        "fit, two scale terms": lambda: fit(exog_scale=x[:, :2]),
        "fit, equidistant cuts": lambda: fit(threshold_structure="equidistant"),
        "fit, two freed without crossing": lambda: fit(
            crossing, free_features=[0, 1], allow_crossing=False
        ),
        "fit, clustered": lambda: fit(cov_type="cluster", cov_kwds={"groups": groups}),
        "fit, immediate-threshold": lambda: fit(loss="immediate_threshold"),
        "fit, hinge": lambda: fit(loss="all_threshold", margin="hinge"),
        "formula": lambda: ordinal(formula, frame).fit(),
        "formula with `mo()`": lambda: ordinal(formula + " + mo(grade)", frame).fit(),
        "formula with a string column": lambda: ordinal(formula + " + region", frame).fit(),
        "formula with word labels": lambda: ordinal(
            "word" + formula[1:], frame, class_order=WORDS
        ).fit(),
        "`summary`": lambda: result.summary().as_text(),
        "`predict`": lambda: result.predict(x),
        "`predict` by formula, with a string column": lambda: by_formula.predict(frame),
        "`get_prediction`": lambda: result.get_prediction(x),
        "`get_margeff`": result.get_margeff,
        "`get_margeff`, with a string column": by_formula.get_margeff,
        "`brant_test`": result.brant_test,
        '`parallel_test("score")`': lambda: result.parallel_test("score"),
        "`autofit`": result.model.autofit,
        "`fit_statistics`": result.fit_statistics,
        "`save` and `load`": save_and_load,
        "`OrdinalClassifier`, word labels": lambda: OrdinalClassifier(class_order=WORDS).fit(
            x, words
        ),
        "`NeuralOrdinalModel`": lambda: NeuralOrdinalModel(y, x).fit(random_state=0),
        "`NeuralOrdinalClassifier`": lambda: NeuralOrdinalClassifier(random_state=0).fit(x, y),
    }


def main():
    warnings.simplefilter("ignore")
    reports()
    timed = {
        size: {name: best_time(job, 1)[0] for name, job in features(size).items()} for size in SIZES
    }
    rows = [[name, *map(duration, row)] for name, row in pd.DataFrame(timed).iterrows()]
    publish("features", ["feature", *(f"{size:,} rows" for size in SIZES)], rows)


if __name__ == "__main__":
    main()
