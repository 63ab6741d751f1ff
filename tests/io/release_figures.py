"""The figures by which an object that release 0.1 saved is judged to have opened whole.

Each takes the object and some new rows, and uses only names from that release's manual.
"""

import pandas as pd

COLUMNS = ["x", "z"]


def _frame(prediction):
    return pd.concat([pd.DataFrame(prediction.predicted), pd.DataFrame(prediction.se)])


def _some_params(names):
    return [0.2 + 0.05 * position for position in range(len(names))]


LINEAR = {
    "names": lambda fit, new: fit.model.exog_names,
    "levels": lambda fit, new: [str(label) for label in fit.levels.labels],
    "params": lambda fit, new: fit.params,
    "covariance": lambda fit, new: fit.cov_params(),
    "cov_type": lambda fit, new: [fit.cov_type],
    "sizes": lambda fit, new: [fit.nobs, fit.df_model, fit.df_resid, fit.converged],
    "objective": lambda fit, new: [fit.objective, fit.crossing_rate],
    "likelihoods": lambda fit, new: [fit.llf, fit.llnull, fit.aic],
    "llr": lambda fit, new: [fit.llr],
    "labels": lambda fit, new: [str(label) for label in fit.predict(new, which="label")],
    "predictions": lambda fit, new: _frame(fit.get_prediction(new)),
    "fitted": lambda fit, new: fit.predict(which="linpred")[:5],
    "index": lambda fit, new: [str(label) for label in fit.fittedvalues.index[:5]],
    "margeff": lambda fit, new: fit.get_margeff().margeff_se,
    "monotone": lambda fit, new: fit.monotone_effects.select_dtypes("number").iloc[:, :3],
    "freed": lambda fit, new: [fit.free_feature_test().df],
    "score test": lambda fit, new: [fit.parallel_test("score").df],
    "trace": lambda fit, new: fit.selection_trace.select_dtypes("number"),
    "refit": lambda fit, new: fit.model.fit().params,
}
LINEAR_MODEL = {
    "refit": lambda model, new: model.fit().params,
    "errors": lambda model, new: model.fit().bse,
}
NETWORK = {
    "options": lambda fit, new: [fit.head, str(fit.hidden), fit.activation, str(fit.alpha)],
    "history": lambda fit, new: fit.history,
    "sizes": lambda fit, new: [fit.nobs, fit.n_iter, fit.random_state, fit.crossing_rate],
    "predictions": lambda fit, new: fit.predict(new),
    "fitted": lambda fit, new: fit.predict()[:5],
}
NETWORK_MODEL = {
    "options": lambda model, new: [model.head, str(model.hidden), *model.exog_names],
    # Training is in single precision, so only a short run repeats on other machines.
    "refit": lambda model, new: model.fit(random_state=0, maxiter=1).history[:1],
    "labels": lambda model, new: [str(label) for label in model.levels.labels],
}
KRIGING = {
    "names": lambda fit, new: fit.params.index,
    "params": lambda fit, new: fit.params,
    "figures": lambda fit, new: [fit.llf, fit.nobs, fit.variance, fit.loo_rmse, fit.objective],
    "trend": lambda fit, new: fit.trend["coef"],
    "positions": lambda fit, new: pd.concat(fit.level_positions),
    "predictions": lambda fit, new: fit.predict(new),
    "left out": lambda fit, new: fit.leave_one_out()["predicted"][:5],
}
KRIGING_MODEL = {
    "names": lambda model, new: model.param_names,
    "loglike": lambda model, new: [model.loglike(_some_params(model.param_names))],
}
ESTIMATOR = {
    "predictions": lambda estimator, new: estimator.predict(new[COLUMNS]),
    "probabilities": lambda estimator, new: estimator.predict_proba(new[COLUMNS]),
    "distribution": lambda estimator, new: estimator.predict_distribution(new[COLUMNS]).to_frame()[
        "confidence"
    ],
    "parameters": lambda estimator, new: [str(estimator.get_params()["alpha"])],
}
OTHER = {
    "levels": lambda levels, new: [*map(str, levels.labels), levels.ordering, *levels.cut_names],
    "counts": lambda levels, new: levels.counts,
    "test": lambda test, new: [test.statistic, test.df, test.pvalue],
    "table": lambda test, new: test.table["statistic"],
    "prediction": lambda prediction, new: _frame(prediction),
    "interval": lambda prediction, new: prediction.conf_int(),
    "observed": lambda prediction, new: prediction.se_obs,
    "margeff": lambda effects, new: [effects.margeff, effects.margeff_se, effects.pvalues],
    "rows": lambda table, new: [len(table.summary_frame())],
    "summary": lambda thing, new: [bool(thing.summary().as_text())],
    "text": lambda summary, new: summary.as_text().split()[:40],
    "probabilities": lambda distribution, new: distribution.probabilities,
    "fit": lambda distribution, new: distribution.level_fit + 0,
    "median": lambda distribution, new: [str(label) for label in distribution.median],
}

FIGURES = {
    "GeneralizedOrdinalResults": LINEAR,
    "GeneralizedOrdinalModel": LINEAR_MODEL,
    "NeuralOrdinalResults": NETWORK,
    "NeuralOrdinalModel": NETWORK_MODEL,
    "WarpedKrigingResults": KRIGING,
    "WarpedKriging": KRIGING_MODEL,
    "OrdinalClassifier": ESTIMATOR,
    "NeuralOrdinalClassifier": ESTIMATOR,
    "WarpedKrigingRegressor": ESTIMATOR,
    "GridSearchCV": {"score": lambda search, new: [search.score(new[COLUMNS], new["y"])]},
}


def figures_of(class_name):
    return FIGURES.get(class_name, OTHER)


def new_rows(case, rows):
    """A few rows in the form that the case was fitted on."""
    return rows[COLUMNS].to_numpy()[:4] if "arrays" in case else rows[:4]


def read_rows(file):
    rows = pd.read_csv(file, index_col=0)
    rows["grade"] = pd.Categorical(rows["grade"], ["c", "b", "a"], ordered=True)
    return rows
