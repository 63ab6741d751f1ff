"""Time the report figures beside R's, and every feature at three sizes.

Run ``python -m validation.benchmarks.features`` on an idle machine, with ``Rscript`` on the path.
It rewrites its tables in the performance page.
"""

import io
import subprocess
import tempfile
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import ordstat
from ordstat import GeneralizedOrdinalModel, NeuralOrdinalModel
from ordstat.formula.api import ordinal
from ordstat.sklearn import NeuralOrdinalClassifier, OrdinalClassifier, OrdinalClassifierCV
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


class Study:
    """Simulated rows with 20 columns and five levels, and the fits that the features start from."""

    def __init__(self, n_rows):
        self.y, self.x = y, x = simulate(n_rows, 20)
        self.formula, frame = as_frame(y, x)
        random = np.random.default_rng()
        self.frame = frame.assign(
            region=random.choice([f"region {j}" for j in range(8)], n_rows),
            arm=random.integers(2, size=n_rows),
            grade=np.digitize(x[:, 0] + random.normal(size=n_rows), [-1, 0, 1]),
            word=np.array(WORDS)[y],
            unit=random.integers(n_rows // 20, size=n_rows),
            weight=random.uniform(0.5, 2, n_rows),
        )
        self.frame["stratum"] = self.frame["unit"] % 10
        self.result, self.by_formula = self.fit(), self.fit_formula(" + region + arm")

    def fit(self, exog=None, method=None, **options):
        exog = self.x if exog is None else exog
        return GeneralizedOrdinalModel(self.y, exog, **options).fit(method=method)

    def fit_formula(self, more="", cov_type=None, cov_kwds=None, **options):
        model = ordinal(self.formula + more, self.frame, **options)
        return model.fit(cov_type=cov_type, cov_kwds=cov_kwds)


def from_arrays(study):
    y, x, fit = study.y, study.x, study.fit
    # Slopes that really differ, so that the constraints against crossing bind.
    crossing = np.column_stack([np.where(y == 2, x[:, 0] / 2, x[:, 0]), x[:, 1:]])
    links = ("logit", "probit", "cloglog", "loglog", "cauchit")
    losses = ("continuation_ratio", "adjacent_category", "immediate_threshold")
    return {
        **{f"{link} link": partial(fit, link=link) for link in links},
        **{f"`{loss}`": partial(fit, loss=loss) for loss in losses},
        "hinge": partial(fit, loss="all_threshold", margin="hinge"),
        "Adam": partial(fit, method="adam"),
        "two scale terms": partial(fit, exog_scale=x[:, :2]),
        "equidistant cuts": partial(fit, threshold_structure="equidistant"),
        "two freed without crossing": partial(
            fit, crossing, free_features=[0, 1], allow_crossing=False
        ),
        "a linear pattern": partial(fit, free_features={0: "linear"}),
        "`constraints`": partial(fit, constraints="x1 = x2"),
        "`bias_reduction`": partial(fit, bias_reduction=True),
        "lasso": partial(fit, alpha=len(y) / 100, l1_ratio=1),
        "ten 0/1 columns, whose rows repeat": partial(fit, 1.0 * (x[:, :10] > 0)),
        "`NeuralOrdinalModel`": lambda: NeuralOrdinalModel(y, x).fit(random_state=0),
    }


def from_formulas(study):
    fit, design = study.fit_formula, {"strata": "stratum", "psu": "unit"}
    return {
        "numbers": fit,
        "a text column": partial(fit, " + region"),
        "`mo()`": partial(fit, " + mo(grade)"),
        "words as levels": lambda: ordinal(
            "word" + study.formula[1:], study.frame, class_order=WORDS
        ).fit(),
        "clustered": partial(fit, cov_type="cluster", cov_kwds={"groups": "unit"}),
        "a survey design": partial(fit, cov_kwds=design, sampling_weights="weight"),
        "a jackknife of ten": partial(fit, cov_type="jackknife", cov_kwds={"groups": "stratum"}),
    }


def from_scikit_learn(study):
    y, x, words = study.y, study.x, study.frame["word"].to_numpy(object)
    classifier = OrdinalClassifier().fit(x, y)
    return {
        "`OrdinalClassifier`, words": lambda: OrdinalClassifier(class_order=WORDS).fit(x, words),
        "`predict_proba`": lambda: classifier.predict_proba(x),
        "`OrdinalClassifierCV`, ten alphas": lambda: OrdinalClassifierCV(n_alphas=10).fit(x, y),
        "`NeuralOrdinalClassifier`": lambda: NeuralOrdinalClassifier(random_state=0).fit(x, y),
    }


def after_the_fit(study):
    y, x, frame, result, by_formula = study.y, study.x, study.frame, study.result, study.by_formula
    distribution, fits = result.predict_distribution(x), [by_formula] * 5

    def save_and_load():
        result.save(file := io.BytesIO())
        file.seek(0)
        return ordstat.load(file)

    return {
        "`summary`": lambda: result.summary().as_text(),
        "`summary_col` of five": lambda: ordstat.summary_col(fits).as_markdown(),
        "`predict`": lambda: result.predict(x),
        "`predict`, by formula": lambda: by_formula.predict(frame),
        "`get_prediction`": lambda: result.get_prediction(x).se,
        "`get_margeff`": result.get_margeff,
        "`get_margeff`, with a text column": by_formula.get_margeff,
        "a contrast of effects by group": lambda: by_formula.get_margeff(
            variables="x1", by="region"
        ).contrast("region"),
        "`win_probability`": lambda: by_formula.win_probability("arm"),
        "`simulate`": lambda: result.simulate(random_state=0),
        "`pool` of five, with its summary": lambda: ordstat.pool(fits).summary(),
        "`ConformalSets`": lambda: ordstat.ConformalSets(distribution, y).predict(distribution),
        "`brant_test`": result.brant_test,
        '`parallel_test("score")`': lambda: result.parallel_test("score"),
        "`autofit`": result.model.autofit,
        "`lipsitz_test`": result.lipsitz_test,
        "`hosmer_lemeshow_test`": result.hosmer_lemeshow_test,
        "`fit_statistics`": result.fit_statistics,
        "`save` and `load`": save_and_load,
    }


GROUPS = {
    "Fits from arrays": from_arrays,
    "Fits from a formula": from_formulas,
    "scikit-learn": from_scikit_learn,
    "After the fit": after_the_fit,
}


def every_feature():
    timed = defaultdict(list)
    for study in map(Study, SIZES):
        for title, features in GROUPS.items():
            timed[f"**{title}**"].append("")
            for name, job in features(study).items():
                timed[name].append(duration(best_time(job, 0.4)[0]))
    rows = [[name, *row] for name, row in timed.items()]
    publish("features", ["feature", *(f"{size:,} rows" for size in SIZES)], rows)


def main():
    warnings.simplefilter("ignore")
    reports()
    every_feature()


if __name__ == "__main__":
    main()
