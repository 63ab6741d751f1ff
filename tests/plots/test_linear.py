"""The linear model's plots, checked on the data that they draw."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit

from ordstat import GeneralizedOrdinalModel, plots
from ordstat.exceptions import CrossingWarning, EmptyLevelWarning, NotAvailableError, SizeError
from ordstat.formula.api import ordinal

LABELS = ["<b>", "10% & up", "$5-$10", "_top"]
SHOWN = ["<b>", "10% & up", r"\$5-\$10", "\u200b_top"]
FORMULA, OPTIONS = "y ~ x + z + g", {"scale": "~ z", "freq_weights": "w"}


@pytest.fixture(autouse=True)
def without_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 2)), columns=["x", "z"])
    frame["g"] = random.choice(["a", "b", "c"], 600)
    frame["w"] = random.integers(1, 4, 600)
    frame["latent"] = frame.x + (frame.g == "b") + random.logistic(size=600) * np.exp(frame.z / 4)
    return frame.assign(y=pd.qcut(frame.latent, 4, labels=LABELS))


@pytest.fixture(scope="module")
def fit(data):
    return ordinal(FORMULA, data, free_features=["x", "z"], **OPTIONS).fit()


@pytest.fixture(scope="module")
def crossing():
    random = np.random.default_rng(1)
    x = random.normal(size=400)
    # The middle level narrows as x grows, and is gone from x = 0.5 on.
    latent, width = x + random.logistic(size=400), np.maximum(0.5 - x, 0)
    y = (latent > -width).astype(int) + (latent > width)
    frame = pd.DataFrame({"x": x, "y": y})
    with pytest.warns(CrossingWarning):
        return ordinal("y ~ x", frame, free_features="x").fit(), frame


def line(ax, label):
    (found,) = [each for each in ax.lines if each.get_label() == label]
    return found.get_xydata().T


def bars(collection):
    return np.array(collection.get_segments())[:, :, 1]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_importing_ordstat_leaves_matplotlib_unloaded():
    code = (
        "import sys, ordstat; [getattr(ordstat.plots, name) for name in ordstat.plots.__all__]; "
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_slopes_are_drawn_with_intervals_against_a_refit_that_shares_them(data, fit):
    shared = ordinal(FORMULA, data, **OPTIONS).fit().params
    figure = plots.slopes_by_cut(fit, alpha=0.1)
    assert [panel.get_title() for panel in figure.axes] == ["x", "z"]
    for panel, name in zip(figure.axes, "xz", strict=True):
        assert_allclose(panel.lines[0].get_ydata(), fit.effective_coefficients[name])
        limits = fit.conf_int(0.1).filter(regex=rf"^{name}\[", axis=0)
        assert_allclose(bars(panel.collections[0]), limits)
        assert_allclose(panel.lines[-1].get_ydata(), shared[name], rtol=1e-6)
    assert figure.legends[0].get_texts()[0].get_text() == "slope by cut, 90% interval"


def test_several_slopes_share_given_axes(fit, ax):
    assert plots.slopes_by_cut(fit, ax=ax) is ax.figure
    assert legend(ax) == ["x", "z", "shared slope"]
    assert (line(ax, "x")[0] < line(ax, "z")[0]).all()
    assert ax.get_xticklabels()[1].get_text() == r"10% & up|\$5-\$10"


def test_slopes_without_errors_or_rows(data, ax):
    options = {"loss": "all_threshold", "margin": "hinge", "allow_crossing": False}
    hinge = ordinal("y ~ x", data, free_features="x", **options).fit()
    hinge.remove_data()
    with pytest.raises(NotAvailableError, match="shared=False"):
        plots.slopes_by_cut(hinge)
    plots.slopes_by_cut(hinge, shared=False, ax=ax)
    assert legend(ax) == ["slope by cut"]
    assert_allclose(line(ax, "slope by cut")[1], hinge.effective_coefficients["x"])


def test_probabilities_are_weighted_averages_with_bands(data, fit, ax):
    plots.probabilities(fit, "x", values=[1, -1], at={"g": "b"}, ax=ax)
    rows = [fit.predict(data.assign(x=x, g="b")) for x in (-1, 1)]
    expected = np.array([np.average(each, axis=0, weights=data.w) for each in rows])
    lower, upper = fit.average_prediction({"x": [-1, 1], "g": "b"}).conf_int()
    assert legend(ax) == SHOWN
    assert ax.get_xlabel() == "x, at g = b"
    for level, label in enumerate(SHOWN):
        assert_allclose(line(ax, label), [[-1, 1], expected[:, level]])
        outline = np.unique(ax.collections[level].get_paths()[0].vertices[:, 1])
        assert_allclose(outline, np.sort([*lower.iloc[:, level], *upper.iloc[:, level]]))


def test_probabilities_by_category_for_chosen_levels(fit, ax):
    plots.probabilities(fit, "g", levels="10% & up", ax=ax)
    expected = fit.average_prediction({"g": list("abc")})
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["a", "b", "c"]
    assert legend(ax) == ["10% & up"]
    assert_allclose(line(ax, "10% & up")[1], expected.predicted["10% & up"])
    assert_allclose(bars(ax.collections[0]).T, [each["10% & up"] for each in expected.conf_int()])


def test_numbers_made_categories_are_swept_over_their_own_values(data, ax):
    frame = data.assign(site=np.arange(len(data)) % 35 * 3)
    plots.probabilities(ordinal("y ~ C(site)", frame).fit(), "site", ax=ax)
    assert line(ax, "<b>").shape == (2, 35)


def test_cumulative_curves_are_at_the_weighted_means(data, fit, ax):
    plots.cumulative(fit, "x", at={"g": "c"}, values=np.linspace(-1, 1, 5), ax=ax)
    rows = pd.DataFrame({"x": np.linspace(-1, 1, 5), "z": np.average(data.z, weights=data.w)})
    expected = fit.predict(rows.assign(g="c"), "cumprob")
    assert legend(ax) == [r"≤ \$5-\$10", "≤ 10% & up", "≤ <b>"]
    assert_allclose(line(ax, "≤ 10% & up")[1], expected["10% & up"])
    assert not ax.patches


def test_crossings_are_marked_and_not_repaired(crossing, ax):
    result, frame = crossing
    plots.cumulative(result, "x", ax=ax)
    cuts, slopes = result.thresholds.to_numpy(), result.effective_coefficients["x"].to_numpy()
    meeting = np.diff(cuts)[0] / np.diff(slopes)[0]
    x, lowest = line(ax, "≤ 0")
    assert_allclose(lowest, expit(cuts[0] - slopes[0] * x))
    expected = [meeting, expit(cuts[0] - slopes[0] * meeting)]
    assert_allclose(line(ax, "curves meet").ravel(), expected, atol=2e-3)
    (shade,) = ax.patches
    edges = shade.get_patch_transform().transform(shade.get_path().vertices)[:, 0]
    assert_allclose([edges.min(), edges.max()], [meeting, frame.x.max()], atol=2e-3)
    assert_allclose(line(ax, "rows that cross")[0], np.sort(frame.x[frame.x > meeting]))


def test_marginal_effects_of_a_fit_or_as_given(fit, ax):
    average = fit.get_margeff()
    figure = plots.marginal_effects(fit)
    assert [panel.get_title() for panel in figure.axes] == list(average.margeff.index)
    assert_allclose([panel.lines[0].get_ydata() for panel in figure.axes], average.margeff)
    at_means = fit.get_margeff("mean")
    plots.marginal_effects(at_means, "g[b]", ax=ax)
    limits = at_means.summary_frame().loc["g[b]", ["ci_lower", "ci_upper"]]
    assert_allclose(bars(ax.collections[0]), limits)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == SHOWN


def test_calibration_counts_weights_as_repeated_rows(data, fit):
    repeated = data.loc[data.index.repeat(data.w)].reset_index(drop=True)
    weighted = plots.calibration(fit, bins=5).axes[0]
    new = plots.calibration(fit, repeated.y, repeated, bins=5).axes[0]
    assert line(weighted, "≤ <b>").shape == (2, 5)
    assert_allclose(line(weighted, "≤ 10% & up"), line(new, "≤ 10% & up"))


def test_calibration_aligns_new_rows_and_skips_missing_ones(data, fit, ax):
    rows = data.assign(x=data.x.mask(data.index < 50))
    plots.calibration(fit, data.y[::-1], rows, which="prob", bins=2, ax=ax)
    predicted = fit.predict(data[50:])["<b>"]
    table = pd.DataFrame({"predicted": predicted, "observed": data.y[50:] == "<b>"})
    assert_allclose(line(ax, "<b>").T, table.groupby(predicted > predicted.median()).mean())


def test_calibration_keeps_equal_predictions_in_one_bin(data, ax):
    plots.calibration(ordinal("y ~ 1", data).fit(), ax=ax)
    assert_allclose(line(ax, "≤ <b>"), [[0.25], [0.25]])


def test_a_level_without_rows_keeps_the_others_labels(data):
    with pytest.warns(EmptyLevelWarning):
        result = ordinal("y ~ x", data, class_order=["none", *LABELS]).fit()
    ax = plots.calibration(result, bins=1).axes[0]
    assert line(ax, "≤ <b>")[1] == pytest.approx(0.25)
    assert legend(plots.cumulative(result, "x").axes[0])[-1] == "≤ <b>"
    assert not line(plots.probabilities(result, "x").axes[0], "none")[1].any()


def test_adam_paths_say_whether_they_converged(data, ax):
    model = ordinal("y ~ x + z", data)
    result = model.fit(method="adam")
    with pytest.warns(Warning, match="converge"):
        stopped = model.fit(method="adam", maxiter=3)
    for each in (result, stopped):
        plots.adam_path(each, ax=ax)
    history = result.mle_retvals["history"]
    assert_allclose(ax.lines[0].get_ydata(), history - history.min(), atol=1e-9)
    assert list(ax.lines[1].get_xdata()) == [1, 2, 3]
    assert [text.split(" at ")[0] for text in legend(ax)] == ["converged", "NOT converged"]


@pytest.mark.parametrize("n_levels", [2, 100])
def test_arrays_with_few_or_many_levels_stay_legible(data, n_levels):
    y = pd.qcut(data.latent, n_levels, labels=False).to_numpy()
    model = GeneralizedOrdinalModel(y, data[["x", "z"]].to_numpy())
    result = model.fit()
    for figure in (
        plots.probabilities(result, "x1"),
        plots.cumulative(result, "x1"),
        plots.calibration(result),
    ):
        assert 1 <= len(legend(figure.axes[0])) <= 12
        figure.draw_without_rendering()
    panel = plots.marginal_effects(result, "x2").axes[0]
    assert len(panel.lines[0].get_ydata()) == n_levels
    assert len(panel.get_xticks()) == min(n_levels, 12)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda fit: plots.slopes_by_cut(fit, "g"), ValueError, "features must be among 'x', 'z'"),
        (lambda fit: plots.slopes_by_cut(fit.model), TypeError, "not GeneralizedOrdinalModel"),
        (lambda fit: plots.probabilities(fit, "X"), ValueError, "Did you mean 'x'"),
        (lambda fit: plots.probabilities(fit, "x", levels=[]), ValueError, "levels is empty"),
        (lambda fit: plots.probabilities(fit, "x", values=3), ValueError, "values must be a list"),
        (lambda fit: plots.cumulative(fit, "x", at={"z": [0, 1]}), ValueError, "one value"),
        (lambda fit: plots.cumulative(fit, "x", at={"x": 0}), ValueError, "other than x"),
        (lambda fit: plots.marginal_effects(fit, "g"), ValueError, r"'g\[b\]', 'g\[c\]'"),
        (lambda fit: plots.marginal_effects(fit, ["x"] * 19), SizeError, "up to 18 variables"),
        (lambda fit: plots.calibration(fit, LABELS), ValueError, "both endog and exog"),
        (plots.adam_path, NotAvailableError, "used newton, not Adam"),
    ],
)
def test_a_bad_request_is_named_and_opens_no_figure(fit, draw, error, message):
    with pytest.raises(error, match=message):
        draw(fit)
    assert not plt.get_fignums()


def test_plots_say_when_they_do_not_apply(data):
    threshold = ordinal("y ~ x", data, loss="all_threshold").fit()
    with pytest.raises(NotAvailableError, match="needs freed columns"):
        plots.slopes_by_cut(threshold)
    for draw in (plots.probabilities, plots.cumulative):
        with pytest.raises(NotAvailableError, match="needs a likelihood"):
            draw(threshold, "x")
    for draw in (plots.calibration, plots.marginal_effects):
        with pytest.raises(NotAvailableError, match="needs a likelihood"):
            draw(threshold)
    with pytest.raises(NotAvailableError, match="no variables"):
        plots.marginal_effects(ordinal("y ~ 1", data).fit())
