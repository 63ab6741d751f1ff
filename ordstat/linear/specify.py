"""From the training data and the user's options to the definition of what is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.data.training import TrainingData
from ordstat.estimation.cells import Cells
from ordstat.estimation.end_categories import EndCategory, remove_end_categories
from ordstat.estimation.problem import Problem
from ordstat.estimation.specification import Names, Specification
from ordstat.estimation.subproblems import with_columns
from ordstat.exceptions import CollinearityWarning, SpecificationWarning, warn
from ordstat.families import FAMILIES, LINKS, MARGINS
from ordstat.inference.constraints import is_empty, keeps_meaning, read_constraints
from ordstat.linear.definition import Definition, build_problem, lack_of_penalty
from ordstat.linear.free_features import read_free_features
from ordstat.linear.penalty_options import standardized
from ordstat.linear.refusals import refuse_impossible
from ordstat.objective.layout import THRESHOLD_STRUCTURES, Layout
from ordstat.options import choose, flag, listing


def check_options(
    link: str,
    loss: str,
    margin: str,
    allow_crossing: Any,
    threshold_structure: str,
    bias_reduction: Any,
) -> dict[str, Any]:
    """Return the options as `specify` takes them, warning of any that has no effect."""
    loss = choose("loss", loss, FAMILIES)
    options = {"link": choose("link", link, LINKS), "margin": choose("margin", margin, MARGINS)}
    for name, default in (("link", "logit"), ("margin", "logistic")):
        if name != FAMILIES[loss].option and options[name] != default:
            warn(
                f"{name}={options[name]!r} has no effect with loss={loss!r}.", SpecificationWarning
            )
            options[name] = default
    if options["link"] not in FAMILIES[loss].links:
        raise ValueError(
            f"loss={loss!r} is defined only for link={listing(FAMILIES[loss].links)}, not "
            f"{options['link']!r}. The cumulative and continuation-ratio models take any link."
        )
    return options | {
        "loss": loss,
        "allow_crossing": flag("allow_crossing", allow_crossing),
        "bias_reduction": flag("bias_reduction", bias_reduction),
        "threshold_structure": choose(
            "threshold_structure", threshold_structure, THRESHOLD_STRUCTURES
        ),
    }


def specify(
    data: TrainingData, options: Mapping[str, Any], free_features: Any, constraints: Any = None
) -> Definition:
    """Settle which columns are shared, freed and omitted, refusing what cannot be done."""
    assert data.levels is not None
    design, levels, monotone = data.design, data.levels, _monotone_terms(data.design)
    steps = {column for term in monotone for column in term}
    freed, patterns = read_free_features(design, free_features, steps, lambda: levels.cut_names)
    scale = range(len(data.designs["scale"].names) if "scale" in data.designs else 0)
    layout = Layout(tuple(range(len(design.names))), (), tuple(scale), len(data.levels.fitted) - 1)
    spec = Specification(layout.freeing(freed), monotone=monotone, patterns=patterns, **options)
    spec = _checked(data, spec, has_equalities=bool(patterns) or not is_empty(constraints))
    if lack_of_penalty(data, spec):
        return Definition(data, _constrained(data, spec, constraints, []), spec.layout)
    problem = standardized(build_problem(data, spec, "Fitting"))
    _warn_of_far_scale(problem)
    problem = without_redundant(problem)
    if omitted := omitted_names(problem.spec.layout, problem.names):
        warn(
            f"Omitted {listing(omitted)}: constant, or collinear with earlier columns. (The cut "
            "points play the part of an intercept.)",
            CollinearityWarning,
        )
    if not is_empty(constraints):
        problem = replace(problem, spec=_constrained(data, problem.spec, constraints, omitted))
    _warn_of_small_categories(problem, data.nobs)
    return define(data, problem)


def penalized_problem(definition: Definition, standardize: bool) -> Problem:
    """Return a model's problem for a path: with alpha = 1, and only marginal moments.

    Columns that were omitted, or had infinite slopes, for want of a penalty come back.
    """
    data, spec = definition.training_data, definition.whole_spec
    n_columns, weights = len(data.design.names), spec.penalty.weights
    if not n_columns or (weights is not None and not weights.any()):
        raise ValueError("A regularization path needs at least one penalised column.")
    freed_terms = {data.design.terms[j] for j in spec.layout.freed}
    lost = np.delete(np.arange(n_columns), spec.layout.columns).tolist()
    freed = [*spec.layout.freed, *(j for j in lost if data.design.terms[j] in freed_terms)]
    spec = replace(
        spec,
        layout=replace(spec.layout, shared=tuple(range(n_columns)), freed=()).freeing(freed),
        monotone=_monotone_terms(data.design),
        penalty=replace(spec.penalty, alpha=1.0, units=np.ones(n_columns) if standardize else None),
    )
    spec = _checked(data, spec, spec.has_equalities)
    problem = build_problem(data, spec, "A regularization path", marginal=True)
    return without_redundant(standardized(problem))


def _monotone_terms(design: Design) -> tuple[tuple[int, ...], ...]:
    ordered = [name for name, factor in design.coded_factors.items() if factor.monotone]
    by_term = design.columns_of_terms() if ordered else {}
    return tuple(tuple(columns) for term, columns in by_term.items() if term in ordered)


def _checked(data: TrainingData, spec: Specification, has_equalities: bool) -> Specification:
    """Refuse what cannot be done, and keep a bias-reduced fit's probabilities positive."""
    refuse_impossible(data, spec, has_equalities)
    return replace(spec, allow_crossing=False) if spec.bias_reduction and spec.can_cross else spec


def _constrained(
    data: TrainingData, spec: Specification, constraints: Any, omitted: list[str]
) -> Specification:
    if is_empty(constraints):
        return spec
    names = Definition(data, spec, spec.layout).parameter_table.names
    return replace(spec, constraints=read_constraints(constraints, spec, names, omitted))


def define(data: TrainingData, problem: Problem, spared: str | None = None) -> Definition:
    """Take the categories at an end level, but for one that is `spared`, to their limit."""
    spec, whole_layout, categories = problem.spec, problem.spec.layout, list[EndCategory]()
    whole, cells = problem, problem.cells
    # Neither a margin that reaches zero nor bias reduction needs an infinite slope.
    if not (spec.family.has_flat_regions or spec.bias_reduction):
        problem, categories = remove_end_categories(problem, spared)
    if categories:
        last: set[int] = set()
        for each in cells:
            categories, columns = _with_new_base(categories, each, problem, data.design)
            last |= columns
        problem = without_redundant(problem, last)
        if not keeps_meaning(problem, whole_layout):
            problem, categories = whole, []
    return Definition(data, problem.spec, whole_layout, categories, known_problem=problem)


def _with_new_base(
    categories: list[EndCategory], cells: Cells, problem: Problem, design: Design
) -> tuple[list[EndCategory], set[int]]:
    """If a factor's base is gone, name the first category left, and return its columns."""
    is_gone = [
        each.intercept == 1 and np.array_equal(each.columns, cells.columns) for each in categories
    ]
    is_treatment = len(cells.factors) == 1 and (
        cells.coding is None or np.isin(cells.coding, (0, 1)).all()
    )
    if not any(is_gone) or not (is_treatment or (not cells.factors and len(cells.columns) > 1)):
        return categories, set()
    base = int((cells.shares(problem.moments.exog) > 1e-9).argmax())
    if cells.factors:
        label, own = label_text(cells.labels[base][0]), np.arange(cells.size) == base
        if cells.coding is None:
            own = design.recipes[cells.columns[base - 1]][0][1]
        columns = {
            column
            for column, recipe in enumerate(design.recipes)
            if any(name in cells.factors and np.array_equal(part, own) for name, part in recipe)
        }
    else:
        label, columns = design.names[cells.columns[base - 1]], {cells.columns[base - 1]}
    pairs = zip(categories, is_gone, strict=True)
    return [replace(each, new_base=label) if gone else each for each, gone in pairs], columns


def without_redundant(problem: Problem, last: set[int] | None = None) -> Problem:
    """Omit constant and collinear columns, later ones and those in `last` before others.

    A penalty determines their slopes, so then only the columns that it spares are compared.
    """
    spec, layout, moments = problem.spec, problem.spec.layout, problem.moments
    if moments.scale is not None:
        layout = replace(layout, scale=tuple(moments.scale.independent_columns()))
    if not spec.penalty:
        order = sorted(layout.columns, key=last.__contains__) if last else layout.columns
        kept = set(moments.exog.independent_columns(order))
    elif spared := spec.penalty.spared(layout.columns):
        order = sorted(range(len(spared)), key=lambda place: spared[place] in (last or ()))
        independent = with_columns(problem, spared).moments.exog.independent_columns(order)
        kept = set(layout.columns).difference(np.delete(spared, independent).tolist())
    else:
        return problem if layout is spec.layout else problem.changed(layout=layout)
    layout = replace(
        layout,
        shared=tuple(column for column in layout.shared if column in kept),
        freed=tuple(column for column in layout.freed if column in kept),
    )
    if layout == spec.layout:
        return problem
    monotone = [tuple(column for column in term if column in kept) for term in spec.monotone]
    return problem.changed(layout=layout, monotone=tuple(term for term in monotone if term))


def omitted_names(layout: Layout, names: Names) -> list[str]:
    """Return the names of the columns that the layout leaves out."""
    omitted: Sequence[int] = ()
    if len(layout.columns) < len(names.columns):
        omitted = np.setdiff1d(np.arange(len(names.columns)), layout.columns).tolist()
    return [names.columns[j] for j in omitted] + [
        f"scale[{name}]" for j, name in enumerate(names.scale) if j not in layout.scale
    ]


def _warn_of_far_scale(problem: Problem) -> None:
    if (scale := problem.moments.scale) is None:
        return
    if far := [j for j in scale.independent_columns() if abs(scale.mean[j]) > 20 * scale.spread[j]]:
        warn(
            f"The scale term(s) {listing([problem.names.scale[j] for j in far])} are far from "
            "zero. Slopes and cut points, and their tests, describe a row where they are zero. "
            "Wrap them in center(), or subtract a typical value.",
            SpecificationWarning,
        )


def _warn_of_small_categories(problem: Problem, nobs: float) -> None:
    """With T rows in each category, the other slopes are too large by about one part in T."""
    for each in problem.cells:
        if 10 <= each.size >= nobs / 12 and problem.spec.penalty.spared(each.columns.tolist()):
            sizes = nobs * each.shares(problem.moments.exog)
            sizes = sizes[sizes > 1e-6]
            if len(sizes) >= 10 and (typical := round(np.median(sizes))) <= 10:
                warn(
                    f"{each.term} has {len(sizes):,} categories, most with {max(typical, 1)} "
                    "row(s) or fewer. A dummy for each biases the other slopes away from zero, "
                    "however many there are (the incidental-parameter problem). Leave the term "
                    "out and cluster by it, or merge its categories.",
                    SpecificationWarning,
                )
