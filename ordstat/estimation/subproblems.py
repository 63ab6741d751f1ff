"""Problems that have only some of another's columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ordstat.estimation.column_moments import measure_moments
from ordstat.estimation.problem import Problem
from ordstat.linalg.columns import to_dense
from ordstat.objective.blocks import Block
from ordstat.objective.layout import Layout
from ordstat.objective.penalty import Penalty


def with_columns(problem: Problem, columns: Sequence[int], dense: bool = False) -> Problem:
    """Return the problem with only these columns, renumbered in order, and no scale or penalty."""
    spec, names, columns = problem.spec, problem.names, sorted(columns)
    numbers = {column: number for number, column in enumerate(columns)}
    blocks = problem.blocks.transformed(partial(_only, columns, dense))
    before = Layout(tuple(columns), (), (), spec.layout.n_cuts)
    before = before.freeing(j for j in spec.layout.freed if j in numbers)
    layout = Layout(tuple(numbers.values()), (), (), spec.layout.n_cuts)
    layout, constraints = layout.freeing(numbers[j] for j in before.freed), spec.constraints
    steps = (tuple(numbers[j] for j in term if j in numbers) for term in spec.monotone)
    own = problem.changed(
        layout=layout,
        penalty=Penalty(),
        monotone=tuple(filter(None, steps)),
        patterns={numbers[j]: each for j, each in spec.patterns.items() if j in numbers},
        constraints=constraints
        and replace(constraints, layout=layout, rows=constraints.rows_for(before)),
    )
    return replace(
        own,
        blocks=blocks,
        moments=measure_moments(blocks, problem.counts),
        design=None,
        names=replace(names, columns=[names.columns[column] for column in columns]),
    )


def _only(columns: list[int], dense: bool, block: Block) -> Block:
    exog = block.exog[columns]
    return block._replace(exog=to_dense(exog) if dense else exog, scale=None)
