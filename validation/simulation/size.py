"""Print how often 5% tests reject, and 95% intervals miss, what is true, as Markdown.

    python -m validation.simulation.size [--replicates N] [--designs ...] [--tests ...] [--details]

A sample depends only on the seed, its design's name and its number, so any selection repeats
its part of the whole study. The exit status is 1 if anything crashed.
"""

import argparse
import sys
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

from ordstat.exceptions import NotAvailableError, SeparationError
from validation.markdown import print_table
from validation.simulation import hypotheses
from validation.simulation.designs import DESIGNS

LIMITS = (0.03, 0.08)
BATCH = 25
# How many of a design's worst tests its row in the summary names.
NAMED = 3
TABLES = {
    "Coefficients and margins": hypotheses.COEFFICIENTS | hypotheses.MARGINS,
    "Joint tests and likelihood ratios": hypotheses.JOINT,
    "Tests of equal slopes": hypotheses.EQUAL_SLOPES,
    "Tests of fit": hypotheses.GOODNESS_OF_FIT,
}
# For each design and test, the samples that were "rejected", "accepted", "refused" or "crashed".
Counts = dict[tuple[str, str], Counter]


@threadpool_limits.wrap(1)
def count(design: str, replicates: Iterable[int], tests: Sequence[str], seed: int = 0) -> Counts:
    """Run those of the tests that the design has, on the samples with these numbers."""
    population, covariance, offered = DESIGNS[design]
    counts = {(design, test): Counter() for test in tests if test in offered}
    for replicate in replicates if counts else ():
        random = np.random.default_rng([seed, zlib.crc32(design.encode()), replicate])
        trial = hypotheses.Trial(population, population.draw(random), covariance)
        for (_, test), outcomes in counts.items():
            outcomes[_outcome(test, trial, f"{design}, sample {replicate}")] += 1
    return counts


def _outcome(test: str, trial: hypotheses.Trial, where: str) -> str:
    try:
        # A figure that comes with a warning still counts, since it may still be published.
        with warnings.catch_warnings(action="ignore"):
            return "rejected" if hypotheses.TESTS[test](trial) else "accepted"
    except (NotAvailableError, SeparationError):
        return "refused"
    except Exception as error:  # One crash should not cost the rest of a long study.
        print(f"{test} crashed on {where}: {error!r}", file=sys.stderr)
        return "crashed"


def rate(outcomes: Counter) -> float:
    """Return the share of rejections among the samples that got an answer."""
    answered = outcomes["rejected"] + outcomes["accepted"]
    return outcomes["rejected"] / answered if answered else np.nan


def study(
    designs: Sequence[str], tests: Sequence[str], replicates: int, seed: int, processes: int
) -> Counts:
    """Count the outcomes of every design and test, in batches spread over the processes."""
    batches = [
        range(first, min(first + BATCH, replicates)) for first in range(0, replicates, BATCH)
    ]
    jobs = [(design, batch) for design in designs for batch in batches]
    totals: Counts = defaultdict(Counter)
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        for counts in pool.map(partial(count, tests=tests, seed=seed), *zip(*jobs, strict=True)):
            for key, outcomes in counts.items():
                totals[key] += outcomes
    return dict(totals)


def _cell(outcomes: Counter | None) -> str:
    if outcomes is None:
        return ""
    share = rate(outcomes)
    text = f"{100 * share:.1f}" if LIMITS[0] <= share <= LIMITS[1] else f"**{100 * share:.1f}**"
    parts = ["none" if np.isnan(share) else text]
    parts += [f"({outcomes['refused']})"] if outcomes["refused"] else []
    parts += [f"**{outcomes['crashed']} crashed**"] if outcomes["crashed"] else []
    return " ".join(parts)


def print_summary(counts: Counts) -> None:
    """Print a row for each design, with the range of its tests' rates and the worst of them."""
    rows = []
    for design in DESIGNS:
        rates = {test: rate(each) for (name, test), each in counts.items() if name == design}
        rates = {test: share for test, share in rates.items() if not np.isnan(share)}
        if not rates:
            continue
        outside = [test for test, share in rates.items() if not LIMITS[0] <= share <= LIMITS[1]]
        outside.sort(key=lambda test: -abs(rates[test] - hypotheses.ALPHA))
        named = [f"`{test}` {100 * rates[test]:.1f}" for test in outside[:NAMED]]
        named += [f"{len(outside) - NAMED} more"] if len(outside) > NAMED else []
        low, middle, high = 100 * np.quantile(list(rates.values()), [0, 0.5, 1])
        span = f"{low:.1f} to {high:.1f}"
        rows.append([design, len(rates), f"{middle:.1f}", span, ", ".join(named)])
    header = ["Design", "Tests", "Median", "Range", f"Outside {LIMITS[0]:.0%} to {LIMITS[1]:.0%}"]
    print_table("Rejections, in percent", header, rows)


def print_details(counts: Counts) -> None:
    """Print a table for each kind of test, with a row for each design."""
    for title, tests in TABLES.items():
        columns = [test for test in tests if any((design, test) in counts for design in DESIGNS)]
        rows = [[name, *(_cell(counts.get((name, test))) for test in columns)] for name in DESIGNS]
        if columns:
            print_table(title, ["design", *columns], [row for row in rows if any(row[1:])])
    print(f"Bold is outside {LIMITS[0]:.0%} to {LIMITS[1]:.0%}, and brackets count the refusals.")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--details", action="store_true", help="add every test's rate")
    for option, names in {"--designs": DESIGNS, "--tests": hypotheses.TESTS}.items():
        choices = f"names, or patterns with *, among {', '.join(names)}"
        parser.add_argument(option, nargs="+", default=["*"], metavar="NAME", help=choices)
    options = parser.parse_args(arguments)
    if options.replicates < 1:
        parser.error("--replicates must be at least 1")

    def select(names: Iterable[str], patterns: list[str]) -> list[str]:
        for pattern in patterns:
            if not any(fnmatch(name, pattern) for name in names):
                parser.error(f"{pattern} matches none of {', '.join(names)}")
        return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]

    designs, tests = select(DESIGNS, options.designs), select(hypotheses.TESTS, options.tests)
    counts = study(designs, tests, options.replicates, options.seed, options.processes)
    print_summary(counts)
    if options.details:
        print_details(counts)
    error = np.sqrt(hypotheses.ALPHA * (1 - hypotheses.ALPHA) / options.replicates)
    print(
        f"Percentages of the answers from {options.replicates:,} samples a design, with a Monte "
        f"Carlo error of {100 * error:.1f} at 5."
    )
    return int(any(outcomes["crashed"] for outcomes in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
