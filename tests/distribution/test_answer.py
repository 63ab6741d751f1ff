import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ordstat import OrdinalDistribution

ANSWER = {
    "type": "score",
    "score": 1.3,
    "confidence": 0.25,
    "legend": {"0": "calm", "1": "annoyed", "2": "furious"},
    "probabilities": {"0": 0.1, "1": 0.5, "2": 0.4},
    "x_p_max": 0.5,
    "x_certainty": 0.1413,
}
ISOLATED = ANSWER | {"x_level_fit": {"0": 0.15, "1": 0.75, "2": 0.6}, "x_fit_mass": 1.5}


def test_writing():
    levels = "calm, annoyed, furious"
    assert OrdinalDistribution([0.1, 0.5, 0.4], levels).to_answer() == ANSWER
    assert OrdinalDistribution.from_level_fits([0.15, 0.75, 0.6], levels).to_answer() == ISOLATED


@pytest.mark.parametrize("answer", [ANSWER, ISOLATED, [ISOLATED, None, ANSWER]])
def test_round_trip_through_json(answer):
    read = OrdinalDistribution.from_answer(json.dumps(answer))
    assert json.loads(json.dumps(read.to_answer(), allow_nan=False)) == answer


@pytest.mark.parametrize("n_levels", [2, 3, 12, 300])
def test_any_number_of_levels_survives_rounding_and_alphabetical_keys(n_levels):
    p = np.random.default_rng(0).dirichlet(np.ones(n_levels))
    text = json.dumps(OrdinalDistribution(p).to_answer(), sort_keys=True)
    read = OrdinalDistribution.from_answer(text)
    assert read.levels == list(range(n_levels))
    assert_allclose(read.probabilities, p, atol=1e-4)
    assert read.probabilities.sum() == pytest.approx(1, abs=1e-14)


def test_a_column_of_json_text():
    read = OrdinalDistribution.from_answer([json.dumps(ANSWER), np.nan])
    assert read.to_answer() == [ANSWER, None]


def test_figures_are_rounded_last():
    # From the rounded probabilities, 0.3334 and 0.6666, it would be 0.3332.
    assert OrdinalDistribution([0.33336, 0.66664]).to_answer()["confidence"] == 0.3333


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("{", "not valid JSON"),
        ('{"probabilities": {"0": 0.5, "1": 0.5, "1": 0.5}}', "duplicate key '1'"),
        ({"probabilities": {"0": 0.5, "yes": 0.5}}, "non-numeric key 'yes'"),
        ({"probabilities": [0.5, 0.5]}, "must be an object"),
        ({"score": 1}, "no 'probabilities'"),
        (ANSWER | {"type": "choice"}, "type 'score'"),
        (ANSWER | {"legend": {"0": "a", "1": "b"}}, "must match"),
        ([ANSWER, ANSWER | {"legend": None}], "different legends"),
        ([None], "no answer"),
    ],
)
def test_bad_answers(answer, message):
    with pytest.raises(ValueError, match=message):
        OrdinalDistribution.from_answer(answer)


def test_the_legend_is_text_and_a_numeric_one_is_still_read():
    answer = OrdinalDistribution([0.2, 0.8], [1.0, 2.5]).to_answer()
    assert answer["legend"] == {"0": "1", "1": "2.5"}
    both = OrdinalDistribution.from_answer([answer, answer | {"legend": {"0": 1, "1": 2.5}}])
    assert_allclose(both.prob_at_least(2.5), [0.8, 0.8])


@pytest.mark.parametrize("legend", [ANSWER["legend"], None])
def test_levels_that_an_answer_leaves_out_have_no_probability(legend):
    tops = [{"0": 0.3, "1": 0.7}, {"2": 0.6, "1": 0.4}]
    read = OrdinalDistribution.from_answer([{"legend": legend, "probabilities": p} for p in tops])
    assert_allclose(read.probabilities, [[0.3, 0.7, 0], [0, 0.4, 0.6]])
