"""Fits side by side, through ordstat, statsmodels and maketables."""

import maketables
import pytest
import statsmodels.api as sm
from statsmodels.iolib import summary2

from ordstat import GeneralizedOrdinalModel, summary_col
from ordstat.exceptions import CrossingWarning, NotAvailableError
from ordstat.formula.api import ordinal

FORMULA = "PID ~ selfLR + age + educ + income + logpopul"
CUTS = [f"{k}|{k + 1}" for k in range(6)]
HINGE = {"loss": "all_threshold", "margin": "hinge"}


@pytest.fixture(scope="module")
def anes():
    return sm.datasets.anes96.load_pandas().data


@pytest.fixture(scope="module")
def fits(anes):
    return [ordinal(FORMULA, anes, free_features=free).fit() for free in (None, "selfLR")]


def test_estimates_stand_in_their_own_rows_and_columns(fits):
    estimates, statistics = summary_col(fits, model_names=["shared", "freed"]).tables
    assert list(estimates.index[::2]) == [
        "selfLR",
        *(f"selfLR[{cut}]" for cut in CUTS),
        *("age", "educ", "income", "logpopul"),
        *(f"cut[{cut}]" for cut in CUTS),
    ]
    assert estimates.iloc[:4].to_dict("list") == {
        "shared": ["1.0192***", "(0.0533)", "", ""],
        "freed": ["", "", "0.7495***", "(0.0698)"],
    }
    assert statistics["freed"].to_dict() == {
        "Observations": "944",
        "Log-likelihood": "-1469.59",
        "Pseudo R2": "0.160",
        "AIC": "2971.17",
        "BIC": "3048.77",
        "Covariance": "nonrobust",
    }


def test_rows_are_chosen_and_named_by_column(fits):
    table = summary_col(
        fits[1],
        regressor_order=["age", "selfLR"],
        drop_omitted=True,
        labels={"selfLR": "Ideology", "selfLR[5|6]": "Last"},
        float_format="%.2f",
        stars=False,
        info_dict={"Levels": lambda fit: len(fit.levels)},
    )
    names = ["age", *(f"Ideology [{cut}]" for cut in CUTS[:-1]), "Last"]
    assert list(table.tables[0].index[::2]) == names
    assert table.tables[0].loc["Last", "(1)"] == "1.27"
    assert table.tables[1].to_dict() == {"(1)": {"Levels": "7"}}
    assert "*" not in table.as_text()


def test_labels_stay_text(anes):
    labels = ["<b>", "10% & up", "$5-$10"]
    frame = anes.assign(y=[labels[int(value) // 3] for value in anes.PID])
    table = summary_col(ordinal("y ~ age", frame, class_order=labels).fit(), model_names=["=1+1"])
    assert "cut[&lt;b&gt;|10% &amp; up]" in table.as_html()
    assert r"cut{[}10\% \& up\textbar{}\$5-\$10]" in table.as_latex()
    assert table.as_csv().startswith(",'=1+1\n")


def test_small_estimates_keep_their_digits(anes):
    fit = GeneralizedOrdinalModel(anes.PID.to_numpy(), anes[["selfLR"]].to_numpy() * 1e8).fit()
    assert summary_col(fit).tables[0].loc["x1", "(1)"] == f"{fit.params[0]:.2e}***"


def test_each_fit_shows_only_the_statistics_that_it_has(anes):
    threshold = ordinal(FORMULA, anes, loss="all_threshold").fit()
    weighted = ordinal(FORMULA, anes, sampling_weights="educ").fit()
    least_squares = sm.OLS.from_formula(FORMULA, anes).fit()
    statistics = summary_col([threshold, weighted, least_squares]).tables[1]
    assert statistics.loc["AIC"].tolist() == ["", "", f"{least_squares.aic:.2f}"]
    assert statistics.loc["Log-likelihood"].tolist()[:2] == ["", f"{weighted.llf:.2f}"]
    assert list(summary_col(threshold).tables[1].index) == ["Observations", "Covariance"]


def test_notes_name_the_fit_that_crosses(anes, fits):
    with pytest.warns(CrossingWarning):
        crossing = ordinal(FORMULA, anes, free_features="all").fit()
    _, note = summary_col([fits[0], crossing]).notes
    assert note.startswith("(2): Cumulative curves cross in")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_names": ["one"]}, "model_names has 1 name"),
        ({"regressor_order": ["agee"]}, "regressor_order has 'agee'.* Did you mean 'age'"),
        ({"labels": {"sex": "Sex"}}, "labels has 'sex'"),
        ({"drop_omitted": True}, "needs regressor_order"),
    ],
)
def test_bad_options_are_named(fits, options, message):
    with pytest.raises(ValueError, match=message):
        summary_col(fits, **options)


def test_what_has_no_standard_errors_is_refused(anes, fits):
    with pytest.raises(TypeError, match="fitted results"):
        summary_col([fits[0].model])
    with pytest.raises(NotAvailableError, match="bootstrap"):
        summary_col(ordinal(FORMULA, anes, **HINGE).fit())


def test_statsmodels_own_summary_col(fits):
    table = summary2.summary_col(fits, stars=True).tables[0]
    assert table.loc["selfLR[0|1]"].tolist() == ["", "0.7495***"]


def test_maketables(anes, fits):
    # The hinge has no bse, so maketables reads it by the protocol and the others as statsmodels'.
    hinge = ordinal(FORMULA, anes, **HINGE).fit()
    table = maketables.ETable(
        [*fits, hinge], model_stats=["N", "ll"], cat_template="{variable}[{value}]"
    ).df.droplevel(0)
    assert table.loc["selfLR[0|1]"].iloc[1].split() == ["0.749***", "(0.070)"]
    assert table.loc["selfLR"].iloc[2].startswith(f"{hinge.params['selfLR']:.3f}")
    assert table.loc["Observations"].tolist() == ["944"] * 3
    assert table.loc["Log-likelihood"].tolist() == ["-1,494.62", "-1,469.59", "-"]
