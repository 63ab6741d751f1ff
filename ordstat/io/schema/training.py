"""The record of a training set, which is part of every model's."""

from types import ModuleType

from ordstat.data.columns import Column, Labels
from ordstat.data.design import Design
from ordstat.data.expression import Expression
from ordstat.data.factor import Factor
from ordstat.data.grouping import Grouping
from ordstat.data.levels import Levels
from ordstat.data.matrix_design import MatrixDesign
from ordstat.data.splines import BSplineKnots, CubicSplineKnots, TensorConstraints
from ordstat.data.training import Rows, TrainingData
from ordstat.data.transforms import CustomState, Learned, Moments
from ordstat.io.values import Record, import_object


def write_training(training: TrainingData) -> Record:
    """Write a training set, without the caller's data frame or Dask's partitions.

    Parameters
    ----------
    training : TrainingData
        With or without its rows.

    Returns
    -------
    dict
        Its record.
    """
    return {
        "response_name": training.response_name,
        "formula": training.formula,
        "designs": {role: _write_design(design) for role, design in training.designs.items()},
        "levels": None if training.levels is None else _write_levels(training.levels),
        "extra_names": training.extra_names,
        "is_labelled": training.is_labelled,
        "n_rows": training.n_rows,
        "nobs": training.nobs,
        "n_supplied": training.n_supplied,
        "n_missing": training.n_missing,
        "n_zero_weight": training.n_zero_weight,
        "rows": None if training.rows is None else _write_rows(training.rows),
        "groupings": [
            {"name": name, "variables": each.variables, "labels": each.labels}
            for name, each in training.groupings.items()
        ],
    }


def read_training(record: Record) -> TrainingData:
    """Reverse :func:`write_training`.

    Parameters
    ----------
    record : dict
        A training set's record.

    Returns
    -------
    TrainingData
        The training set.
    """
    return TrainingData(
        response_name=record["response_name"],
        formula=record["formula"],
        designs={role: _read_design(design) for role, design in record["designs"].items()},
        levels=None if record["levels"] is None else _read_levels(record["levels"]),
        extra_names=record["extra_names"],
        is_labelled=record["is_labelled"],
        n_rows=record["n_rows"],
        nobs=record["nobs"],
        n_supplied=record["n_supplied"],
        n_missing=record["n_missing"],
        n_zero_weight=record["n_zero_weight"],
        rows=None if record["rows"] is None else _read_rows(record["rows"]),
        groupings={
            each["name"]: Grouping(each["variables"], each["labels"])
            for each in record.get("groupings", ())  # Format 1 has none.
        },
    )


def _write_levels(levels: Levels) -> Record:
    return {"labels": levels.labels, "ordering": levels.ordering, "counts": levels.counts}


def _read_levels(record: Record) -> Levels:
    return Levels(labels=record["labels"], ordering=record["ordering"], counts=record["counts"])


def _write_rows(rows: Rows) -> Record:
    return {
        "response": rows.response,
        "matrices": rows.matrices,
        "extras": rows.extras,
        "variables": {name: _write_column(column) for name, column in rows.variables.items()},
        "index": rows.index,
        "positions": rows.positions,
        "groups": rows.groups,
    }


def _read_rows(record: Record) -> Rows:
    return Rows(
        response=record["response"],
        matrices=record["matrices"],
        extras=record["extras"],
        variables={name: _read_column(column) for name, column in record["variables"].items()},
        index=record["index"],
        positions=record["positions"],
        groups=record.get("groups"),
    )


def _write_column(column: Column) -> Record:
    return _write_labels(column) if isinstance(column, Labels) else {"numbers": column}


def _read_column(record: Record) -> Column:
    return record["numbers"] if "numbers" in record else _read_labels(record)


def _write_labels(column: Labels) -> Record:
    return {
        "codes": column.codes,
        "labels": column.labels,
        "kind": column.kind,
        "ordered": column.ordered,
    }


def _read_labels(record: Record) -> Labels:
    return Labels(
        codes=record["codes"],
        labels=record["labels"],
        kind=record["kind"],
        ordered=record["ordered"],
    )


def _write_design(design: Design) -> Record:
    if isinstance(design, MatrixDesign):
        return {"names": design.names, "keeps_sparse": design.keeps_sparse}
    return {
        "factors": [_write_factor(factor) for factor in design.factors.values()],
        "names": design.names,
        "terms": design.terms,
        "recipes": design.recipes,
        "variables": {
            name: None if template is None else _write_labels(template)
            for name, template in design.variables.items()
        },
        "by_position": design.by_position,
    }


def _read_design(record: Record) -> Design:
    if "factors" not in record:
        return MatrixDesign(record["names"], record["keeps_sparse"])
    return Design(
        factors={factor.name: factor for factor in map(_read_factor, record["factors"])},
        names=record["names"],
        terms=record["terms"],
        recipes=record["recipes"],
        variables={
            name: None if template is None else _read_labels(template)
            for name, template in record["variables"].items()
        },
        by_position=record["by_position"],
    )


def _write_factor(factor: Factor) -> Record:
    return {
        "expression": _write_expression(factor.expression),
        "width": factor.width,
        "categories": factor.categories,
        "ordered": factor.ordered,
        "monotone": factor.monotone,
        "is_rowwise": factor.is_rowwise,
    }


def _read_factor(record: Record) -> Factor:
    return Factor(
        expression=_read_expression(record["expression"]),
        width=record["width"],
        categories=record["categories"],
        ordered=record["ordered"],
        monotone=record["monotone"],
        is_rowwise=record["is_rowwise"],
    )


def _write_expression(expression: Expression) -> Record:
    captured = expression.captured
    # Modules are kept apart, by name, because pickle refuses them.
    modules = {name: x.__name__ for name, x in captured.items() if isinstance(x, ModuleType)}
    return {
        "code": expression.code,
        "variables": expression.variables,
        "is_column": expression.is_column,
        "modules": modules,
        "captured": {name: value for name, value in captured.items() if name not in modules},
        "transforms": [_write_transform(learned) for learned in expression.transforms],
        "times": expression.times,
    }


def _read_expression(record: Record) -> Expression:
    modules = {name: import_object(path) for name, path in record["modules"].items()}
    return Expression(
        code=record["code"],
        variables=record["variables"],
        is_column=record["is_column"],
        captured=modules | record["captured"],
        transforms=[read_transform(each) for each in record["transforms"]],
        times=record["times"],
    )


def _write_transform(learned: Learned) -> Record:
    match learned:
        case Moments(count=count, mean=mean, squares=squares):
            return {"kind": "moments", "count": count, "mean": mean, "squares": squares}
        case BSplineKnots(knots=knots, degree=degree):
            return {"kind": "b_spline", "knots": knots, "degree": degree}
        case CubicSplineKnots(knots=knots, constraints=constraints):
            return {"kind": "cubic_spline", "knots": knots, "constraints": constraints}
        case TensorConstraints(constraints=constraints):
            return {"kind": "tensor_product", "constraints": constraints}
    return {"kind": "custom", "attributes": learned.attributes}


def read_transform(record: Record) -> Learned:
    """Read what a stateful transform has learned.

    Parameters
    ----------
    record : dict
        Its ``kind``, and that kind's fields.

    Returns
    -------
    object
        What the transform's ``apply`` takes.
    """
    match record["kind"]:
        case "moments":
            return Moments(count=record["count"], mean=record["mean"], squares=record["squares"])
        case "b_spline":
            return BSplineKnots(knots=record["knots"], degree=record["degree"])
        case "cubic_spline":
            return CubicSplineKnots(knots=record["knots"], constraints=record["constraints"])
        case "tensor_product":
            return TensorConstraints(constraints=record["constraints"])
    return CustomState(attributes=record["attributes"])
