"""Tables, tests of fit, simulation and conformal sets, each against the fit that it follows.

Run ``python -m validation.benchmarks.checks`` on an idle machine. It takes under a minute, and
rewrites its table on the performance page.
"""

from ordstat import ConformalSets, summary_col
from ordstat.formula.api import ordinal
from validation.benchmarks.timing import as_frame, best_time, duration, publish, simulate

# Rows, columns and levels; None makes every response distinct.
PROBLEMS = [(1_000, 5, 5), (1_000_000, 10, 5), (10_000, 5, None)]


def measure(n_rows, n_columns, n_levels):
    """Return the time of each step that suits the problem."""
    formula, frame = as_frame(*simulate(n_rows, n_columns, n_levels, seed=0))
    result = ordinal(formula, frame).fit()
    steps = {
        "the fit": lambda: ordinal(formula, frame).fit(),
        "`summary_col` of two fits": lambda: summary_col([result, result]),
        "`fit_statistics`, with Somers' D": result.fit_statistics,
        "`simulate`": result.simulate,
        "`lipsitz_test`": result.lipsitz_test,
    }
    if n_levels:
        distribution = result.predict_distribution()
        steps["`hosmer_lemeshow_test`"] = result.hosmer_lemeshow_test
        steps["`ConformalSets` and its `predict`"] = lambda: ConformalSets(
            distribution, frame["y"]
        ).predict(distribution)
    return {name: duration(best_time(step, budget=0.5)[0]) for name, step in steps.items()}


if __name__ == "__main__":
    columns = [measure(*problem) for problem in PROBLEMS]
    header = ["step", *(f"{n:,} x {p}, {levels or n:,} levels" for n, p, levels in PROBLEMS)]
    publish("checks", header, [[name, *(x.get(name, "") for x in columns)] for name in columns[0]])
