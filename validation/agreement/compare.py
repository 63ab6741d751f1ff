"""Print the largest differences from the stored output, as Markdown.

    python -m validation.agreement.compare

The exit status is 1 if any difference is past its limit.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from validation.agreement.cases import Case, stored_cases, stored_versions
from validation.agreement.datasets import why_missing
from validation.agreement.differences import differences
from validation.markdown import print_table

HEADER = ["against", "figure", "cases", "largest difference", "unit", "limit"]


def report(title: str, cases: Iterable[Case]) -> bool:
    """Print each source's largest difference in each figure, and return whether all pass."""
    found = defaultdict(list)
    for case in cases:
        for each in differences(case):
            found[case.source, each.figure].append(each)
    rows = []
    for (source, figure), every in found.items():
        size, first = np.max([each.size for each in every]), every[0]
        limit = "none" if np.isinf(first.limit) else f"{first.limit:g}"
        limit += "" if size <= first.limit else ", **missed**"
        rows.append((source, figure, len(every), f"{size:.2g}", first.unit, limit))
    print_table(title, HEADER, rows)
    return all(each.passes for every in found.values() for each in every)


def main() -> int:
    by_topic, skipped = defaultdict(list), set()
    for case in sorted(stored_cases(), key=lambda case: case.approximate):
        if reason := why_missing(case.model["data"]):
            skipped.add(reason)
        else:
            by_topic["Approximate figures of peers" if case.approximate else case.topic].append(
                case
            )
    passed = [report(topic, cases) for topic, cases in by_topic.items()]
    print("Versions:", ", ".join(" ".join(pair) for pair in stored_versions().items()) + ".")
    for reason in sorted(skipped):
        print(f"Skipped: {reason}.")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
