"""The path, its cross-validation, and the classifier that wraps them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

from ordstat import GeneralizedOrdinalModel as Model
from ordstat.exceptions import (
    CollinearityWarning,
    EmptyLevelWarning,
    NotAvailableError,
    RegularizationWarning,
    SeparationWarning,
    SizeError,
)
from ordstat.formula.api import ordinal
from ordstat.linear.folds import read_folds
from ordstat.sklearn import OrdinalClassifier, OrdinalClassifierCV
from tests.regularization.reference import predictor, row_losses, simulate

Y, X = simulate(90, 12)
ALPHAS = [30, 8, 2, 0.05]
any_choice = pytest.mark.filterwarnings("ignore::ordstat.exceptions.RegularizationWarning")


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1, "free_features": [0], "allow_crossing": False},
        {"l1_ratio": 0.5, "threshold_structure": "equidistant", "penalty_weights": {1: 0}},
        {"l1_ratio": 1, "exog_scale": X[:, 5] - X[:, 5].mean()},
        {"loss": "all_threshold", "margin": "hinge"},
        {"constraints": "x1 = x2", "free_features": {3: "linear"}, "loss": "adjacent_category"},
    ],
    ids=lambda options: "-".join(options),
)
def test_each_row_is_the_standardised_fit(options):
    path = Model(Y, X, **options).regularization_path(ALPHAS[::-1])
    assert_array_equal(path.alphas, ALPHAS)
    for alpha, params in zip(ALPHAS, path.params, strict=True):
        expected = Model(Y, X, alpha=alpha, standardize=True, **options).fit().params
        assert_allclose(params, expected, atol=1e-5)
        assert_allclose(path.fit(alpha).params, expected, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"free_features": "all"}, {"penalty_weights": {4: 0}}])
def test_the_path_starts_where_the_first_column_enters(options):
    model, n_spared = Model(Y, X, l1_ratio=0.5, **options), int("penalty_weights" in options)
    path = model.regularization_path(n_alphas=2, alpha_min_ratio=0.9999)
    assert path.n_selected.tolist() == [n_spared, n_spared + 1]


def test_a_ridge_path_from_a_model_that_cannot_be_fitted():
    y, x = simulate(30, 50)
    w, offset = np.linspace(1, 3, 30), x[:, 3] / 4
    rows = {"sampling_weights": w, "offset": offset}
    model = Model(y, x, **rows)
    with pytest.raises(ValueError, match="regularization_path"):
        model.fit()
    for weights in (None, {0: 0, 1: 3}):
        path = Model(y, x, penalty_weights=weights, **rows).regularization_path([40, 4])
        expected = Model(y, x, alpha=4, standardize=True, penalty_weights=weights, **rows).fit()
        assert_allclose(path.params[1], expected.params, atol=1e-7)


def test_omitted_columns_and_infinite_slopes_come_back(data):
    data = data.assign(twin=data.x, kind=np.where((data.y == 3) & (data.z > 0.7), "b", "a"))
    with pytest.warns(CollinearityWarning):
        model = ordinal("y ~ x + twin + kind", data)
    with pytest.warns(SeparationWarning):
        model.fit()
    expected = ordinal("y ~ x + twin + kind", data, alpha=2, standardize=True).fit().params
    pd.testing.assert_series_equal(
        model.regularization_path([2]).params.loc[2], expected, check_names=False, atol=1e-7
    )


@any_choice
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 1}, {"l1_ratio": 0.5, "loss": "all_threshold"}], ids=str
)
def test_held_out_loss_is_that_of_separate_fits(options):
    x, labels, w = X.copy(), np.arange(90) % 3, np.random.default_rng(0).integers(1, 4, 90)
    x[labels == 0, 4] *= 4  # Standardising on all the rows would show.
    path = Model(Y, x, freq_weights=w, **options).regularization_path(ALPHAS[:3], cv=labels)
    totals = np.zeros(3)
    for train in (labels != label for label in range(3)):
        sd = np.sqrt(np.cov(x[train].T, fweights=w[train], ddof=0).diagonal())
        for j, alpha in enumerate(np.multiply(ALPHAS[:3], w[train].sum() / w.sum())):
            fit = Model(
                Y[train], x[train] / sd, alpha=alpha, freq_weights=w[train], **options
            ).fit()
            t = predictor(fit.params, x[~train] / sd, 3)
            losses = row_losses(t, Y[~train], options.get("loss", "cumulative_link"))
            totals[j] += w[~train] @ losses
    assert_allclose(path.cv_loss, totals / w.sum(), rtol=1e-4)


def test_numbered_folds_spread_the_levels_or_keep_groups_whole(data):
    rows = ordinal("y ~ x", data).training_data
    folds = read_folds(rows, 5, None, 0)
    assert_array_equal(np.sort(np.concatenate([fold.test for fold in folds])), np.arange(500))
    assert np.ptp([np.bincount(data.y[fold.test]) for fold in folds], axis=0).max() <= 1
    assert not np.array_equal(folds[0].test, read_folds(rows, 5, None, 1)[0].test)
    for cv in (5, GroupKFold(5)):
        for train, test in read_folds(rows, cv, "firm", 0):
            assert set(data.firm[train]).isdisjoint(data.firm[test]) and 90 < len(test) < 110


@any_choice
def test_every_way_of_giving_folds_follows_dropped_rows(data):
    data = data.assign(fold=np.arange(500) // 125, x=data.x.mask(data.z < 0.1))
    expected = ordinal("y ~ x + z", data.dropna()).regularization_path(ALPHAS, cv="fold").cv_loss
    for cv in ("fold", data.fold, list(data.fold), KFold(4), KFold(4).split(data)):
        assert_allclose(
            ordinal("y ~ x + z", data).regularization_path(ALPHAS, cv=cv).cv_loss, expected
        )


def test_groups_keep_repeated_rows_from_flattering_the_fit():
    random = np.random.default_rng(1)
    groups = np.repeat(np.arange(30), 4)
    model = Model(
        random.integers(3, size=30)[groups], random.normal(size=(30, 40))[groups], alpha=1
    )
    with pytest.warns(RegularizationWarning, match="smallest alpha"):
        assert model.regularization_path(n_alphas=6, cv=4).cv_loss.min() < 0.3
    with pytest.warns(RegularizationWarning, match="largest alpha"):
        assert model.regularization_path([100, 10, 1], cv=4, groups=groups).cv_loss.min() > 1


def test_an_empty_choice_is_warned_of_at_the_callers_line():
    noise = np.random.default_rng(3).normal(size=(90, 12))
    with pytest.warns(RegularizationWarning, match="selects no penalised column") as caught:
        path = Model(Y, noise, l1_ratio=1).regularization_path(n_alphas=4, cv=3)
    assert path.best.selected_features == [] and caught[0].filename == __file__


@any_choice
@pytest.mark.parametrize(("rare", "nearest"), [(-1, 0), (1.5, 1), (9, 3)])
def test_a_level_that_a_fold_lacks_counts_as_its_neighbour(rare, nearest):
    folds = [(np.arange(30, 90), np.arange(30))]
    with pytest.warns(EmptyLevelWarning, match="lack the level"):
        path = Model(np.r_[rare, Y[1:]], X, l1_ratio=1).regularization_path(ALPHAS, cv=folds)
    merged = Model(np.r_[nearest, Y[1:]], X, l1_ratio=1).regularization_path(ALPHAS, cv=folds)
    assert_allclose(path.cv_loss, merged.cv_loss)
    assert len(path.best.thresholds) == 4
    with pytest.raises(NotAvailableError, match="at least two folds"):
        _ = path.best_1se
    with pytest.raises(NotAvailableError, match="need every cut"):
        Model(np.r_[rare, Y[1:]], X, threshold_structure="symmetric").regularization_path(cv=folds)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alphas": 20}, ValueError, "n_alphas"),
        ({"alphas": [1, 0]}, ValueError, "positive"),
        ({"n_alphas": 10**8}, SizeError, "fewer values"),
        ({"cv": 1}, ValueError, "at least 2"),
        ({"cv": 91}, ValueError, "91 rows"),
        ({"cv": 5, "groups": np.arange(90) % 3}, ValueError, "5 groups"),
        ({"cv": np.arange(90) % 2, "groups": np.arange(90) // 3}, ValueError, "both sides"),
        ({"cv": [([0, 1], [200])]}, ValueError, "positions"),
        ({"cv": [(np.arange(90), np.arange(30))]}, ValueError, "both sides"),
        ({"groups": Y}, ValueError, "Pass cv"),
        ({"l1_ratio": 1}, TypeError, "pass it to the model"),
        ({"standardise": True}, TypeError, "Did you mean 'standardize'"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        Model(Y, X).regularization_path(**options)


def test_plot_progress_table_and_pickle(capsys):
    frame = pd.DataFrame(X).add_prefix("$c")
    model = Model(Y, frame, l1_ratio=1)
    path = pickle.loads(pickle.dumps(model.regularization_path(ALPHAS, cv=3, disp=True)))
    assert "16/16" in capsys.readouterr().err
    assert path.summary_frame().cv_loss.idxmin() == path.best.model.alpha
    slopes, loss = path.plot().axes
    drawn = next(line for line in slopes.lines if line.get_label() == r"\$c0")
    assert_allclose(drawn.get_ydata(), path.params["$c0"] * X[:, 0].std())
    assert_array_equal(loss.lines[0].get_ydata(), path.cv_loss)
    plain = model.regularization_path(ALPHAS)
    assert len(plain.plot().axes) == 1
    plt.close("all")
    with pytest.raises(NotAvailableError, match="cv=5"):
        _ = plain.best


@any_choice
@pytest.mark.filterwarnings("ignore::ordstat.exceptions.EmptyLevelWarning")
@parametrize_with_checks(
    [OrdinalClassifierCV(n_alphas=3, cv=2)],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "Its words have no order."},
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rule", ["best", "best_1se"])
def test_the_classifier_is_the_chosen_model(rule):
    order = ["low", "mid", "high", "top"]
    classifier = OrdinalClassifierCV(class_order=order, l1_ratio=1, n_alphas=8, rule=rule)
    classifier.fit(sparse.csr_array(X), np.take(order, Y))
    chosen = getattr(Model(Y, X, l1_ratio=1).regularization_path(n_alphas=8, cv=5), rule)
    assert_allclose(classifier.predict_distribution(X), chosen.predict())
    fixed = OrdinalClassifier(alpha=classifier.alpha_, l1_ratio=1).fit(X / X.std(axis=0), Y)
    assert_allclose(classifier.coef_ * X.std(axis=0), fixed.coef_, atol=1e-8)


@any_choice
def test_groups_and_weights_are_routed():
    groups, w = np.arange(90) // 5, np.arange(90) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        classifier = OrdinalClassifierCV(alphas=ALPHAS, cv=3).set_fit_request(sample_weight=True)
        found = cross_validate(
            classifier.set_score_request(sample_weight=False),
            X,
            Y,
            cv=GroupKFold(2),
            params={"groups": groups, "sample_weight": w},
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    model = Model(Y[rows], X[rows], freq_weights=w[rows])
    expected = model.regularization_path(ALPHAS, cv=3, groups=groups[rows])
    assert_allclose(found["estimator"][0].path_.cv_loss, expected.cv_loss)


def test_it_beats_the_class_shares_where_a_fixed_penalty_does_not():
    y, x = simulate(600, 80)
    x = (x - x.mean(axis=0)) / x.std(axis=0)

    def log_loss(classifier):
        p = classifier.fit(x[:100], y[:100]).predict_proba(x[100:])
        return -np.log(p[np.arange(500), y[100:]]).mean()

    assert log_loss(OrdinalClassifierCV(n_alphas=12)) < np.log(4) < log_loss(OrdinalClassifier())


@any_choice
def test_removing_the_paths_data_leaves_no_row_in_the_classifier():
    classifier = OrdinalClassifierCV(alphas=ALPHAS, cv=2).fit(X, Y)
    expected = classifier.predict_proba(X)
    assert classifier.path_.fit(1).model.exog is not None
    classifier.path_.remove_data()
    copy = pickle.loads(pickle.dumps(classifier))
    assert copy.results_.model.exog is None
    with pytest.raises(NotAvailableError, match="remove_data"):
        copy.path_.fit(1)
    assert_allclose(copy.predict_proba(X), expected)


def test_a_wide_path_ends_once_it_is_well_past_the_best():
    rng = np.random.default_rng(0)
    words = sparse.random_array((300, 1_100), density=0.02, random_state=rng, format="csr")
    columns = sparse.hstack([signal := rng.normal(size=(300, 1)), words], "csr")
    model = Model(np.digitize(2 * signal[:, 0] + rng.logistic(size=300), [-1, 1]), columns)
    short = model.regularization_path(n_alphas=12, cv=2)
    whole = model.regularization_path(n_alphas=12, cv=2, alpha_min_ratio=1e-6)
    n = len(short.alphas)
    assert n < len(whole.alphas) == 12
    assert short.best_alpha == whole.best_alpha
    assert_allclose(short.summary_frame(), whole.summary_frame().iloc[:n])
    assert_allclose(short.params, whole.params[:n])


@any_choice
def test_one_odd_fold_does_not_end_a_path():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(300, 1))
    columns = sparse.hstack([signal, sparse.csr_array((300, 1_100))], "csr")
    folds = np.repeat([0, 1, 2], [10, 145, 145])
    latent = np.where(folds == 0, -3, 3) * signal[:, 0] + rng.logistic(size=300)
    path = Model(np.digitize(latent, [-1, 1]), columns).regularization_path(n_alphas=8, cv=folds)
    assert len(path.alphas) == 8
