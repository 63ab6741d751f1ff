"""Margins on large problems, beside the time of the fit that they follow.

Run ``python -m validation.benchmarks.margins`` on an idle machine. It takes under a minute, and
rewrites its table on the performance page.
"""

import numpy as np

from ordstat.formula.api import ordinal
from validation.benchmarks.timing import (
    as_frame,
    best_time,
    duration,
    publish,
    simulate,
    two_digits,
)


def second_difference(result):
    """Return a second difference within each of three groups."""
    return result.average_prediction(["a", "b"], by="g").contrast("a").contrast("b").summary_frame()


def effects(result, **options):
    """Return all the marginal effects, with their errors."""
    return result.get_margeff(**options).summary_frame()


# What is timed, the rows, the levels, the categories of g, and the further terms.
PROBLEMS = [
    ("second difference by group", second_difference, 1_000_000, 5, 3, "a * b"),
    ("`get_margeff`, 400 categories", effects, 20_000, 5, 400, "C(g)"),
    ("`get_margeff`, 500 categories", effects, 200_000, 5, 500, "C(g)"),
    ("`get_margeff`, 400 categories interacted", effects, 20_000, 5, 400, "C(g) * x0"),
    *(
        (f"{name}, continuous outcome", function, n_rows, None, 3, "a")
        for name, function in [
            ("effects on the mean", lambda result: effects(result, which="mean")),
            ("each row's median", lambda result: result.predict(which="median")),
        ]
        for n_rows in (10_000, 100_000)
    ),
]


def measure(name, function, n_rows, n_levels, n_categories, terms):
    """Return a row of the table."""
    formula, frame = as_frame(*simulate(n_rows, 10, n_levels, seed=0))
    frame[["a", "b", "g"]] = np.random.default_rng(1).integers(
        [2, 2, n_categories], size=(n_rows, 3)
    )
    fit, result = best_time(lambda: ordinal(f"{formula} + {terms}", frame).fit(), budget=1.0)
    seconds, _ = best_time(lambda: function(result), budget=1.0)
    return [name, f"{n_rows:,}", duration(seconds), two_digits(seconds / fit)]


if __name__ == "__main__":
    publish("margins", ["figure", "rows", "time", "in fits"], [measure(*each) for each in PROBLEMS])
