"""What every model and its results inherit: ``save``, ``load``, pickling and copying."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Self

from ordstat.data.table import Table
from ordstat.exceptions import StorageError
from ordstat.io.archive import Arrays, PathOrFile, read_archive, write_archive
from ordstat.io.migration import release_pickles, version1
from ordstat.io.values import Record, decode, encode

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Schema:
    """How one kind of model and its results become records of plain values, and back.

    Attributes
    ----------
    kind : str
        The model's permanent name in files and pickles.
    model_class, results_class : type
        The classes. Their subclasses share the schema.
    write_model, write_results : callable
        Give the record of a model, and of results without their model.
    read_model, read_results : callable
        Take such a record; `read_results` takes the model after it.
    """

    kind: str
    model_class: type
    write_model: Callable[[Any], Record]
    read_model: Callable[[Record], Any]
    results_class: type
    write_results: Callable[[Any], Record]
    read_results: Callable[[Record, Any], Any]


# Filled by ordstat.io.schema, which imports the models and so cannot be imported from here.
SCHEMAS: dict[str, Schema] = {}


class Storable:
    """A model or its results. Both have ``training_data``, and results have a ``model``."""

    model: Any
    training_data: Any

    def remove_data(self) -> None:
        """Drop every training row.

        A subclass rebinds its own attributes and changes no object that they hold, since other
        results and shallow copies share those.
        """
        raise NotImplementedError

    def save(self, path: PathOrFile, remove_data: bool = False) -> None:
        """Write a file that :func:`ordstat.load` reads.

        It holds what the model uses, and never the other columns of the data frame.

        Parameters
        ----------
        path : path or binary file
            An existing file is replaced only once the new one is complete.
        remove_data : bool, default False
            Leave the training rows out of the file. Once it is written, this object has lost
            them too, as after :meth:`remove_data`.

        Raises
        ------
        StorageError
            If the formula uses a function that cannot be imported, or :meth:`remove_data`
            refuses. This object is then unchanged.
        """
        saved = copy.copy(self)
        if remove_data:
            saved.remove_data()
        schema = _schema_of(self)
        is_model = isinstance(self, schema.model_class)
        records = {
            "model": schema.write_model(saved if is_model else saved.model),
            "results": None if is_model else schema.write_results(saved),
        }
        arrays: Arrays = {}
        header = {"version": FORMAT_VERSION, "kind": schema.kind, **encode(records, arrays)}
        write_archive(path, header, arrays)
        if remove_data:
            self.__dict__ = vars(saved)

    @classmethod
    def load(cls, path: PathOrFile) -> Any:
        """Read a file that :meth:`save` wrote; the same as :func:`ordstat.load`.

        Parameters
        ----------
        path : path or binary file
            A file from a source that you trust.

        Returns
        -------
        object
            The model or results that were saved.
        """
        return load(path)

    def __reduce__(self) -> tuple:
        """Pickle the schema's record, so that later releases can read it, and what it omits."""
        schema = _schema_of(self)
        restore: Callable
        if isinstance(self, schema.model_class):
            record = schema.write_model(self)
            plain = schema.read_model(record)
            restore, companion = unpickle_model, _source_record(self.training_data.source)
        else:
            record = schema.write_results(self)
            plain = schema.read_results(record, self.model)
            restore, companion = unpickle_results, self.model
        # Whatever the record does not bring back was added by a subclass or by the caller.
        added = {
            name: value
            for name, value in self.__getstate__().items()  # type: ignore[attr-defined]
            if name not in vars(plain)
            and not isinstance(getattr(type(plain), name, None), cached_property)
        }
        subclass = None if type(self) is type(plain) else type(self)
        return restore, (FORMAT_VERSION, schema.kind, subclass, record, companion), added

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if release_pickles.is_unfitted_model(attributes):
            schema = _schema_of(self)
            record, source, attributes = release_pickles.upgrade_model(schema.kind, attributes)
            vars(self).update(vars(unpickle_model(2, schema.kind, None, record, source)))
        vars(self).update(attributes)

    # A copy stays within one release, so it need not go through the schema.

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__setstate__(dict(self.__getstate__()))  # type: ignore[call-overload]
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Modules cannot be copied, and a Dask fit's rows stay where they are.
        shared = [self.training_data.partitions]
        for design in self.training_data.designs.values():
            for factor in design.coded_factors.values():
                captured = factor.expression.captured.values()
                shared += [value for value in captured if isinstance(value, ModuleType)]
        memo.update({id(value): value for value in shared})
        other = memo[id(self)] = object.__new__(type(self))
        other.__setstate__(copy.deepcopy(self.__getstate__(), memo))  # type: ignore[arg-type]
        return other


def load(path: PathOrFile) -> Any:
    """Read a model or results that ``save`` wrote, in this release or an earlier one.

    A model file holds formula code, which runs at prediction. Like a pickle, it must come
    from a source that you trust.

    Parameters
    ----------
    path : path or binary file
        What ``save`` was given.

    Returns
    -------
    object
        The model or results, in ordstat's own class.

    Raises
    ------
    StorageError
        If the file is damaged, or comes from a newer release.

    Examples
    --------
    >>> import io
    >>> import ordstat
    >>> result = ordstat.GeneralizedOrdinalModel([0, 1, 2, 0, 2, 1], [1, 2, 3, 4, 5, 6]).fit()
    >>> file = io.BytesIO()
    >>> result.save(file)
    >>> ordstat.load(io.BytesIO(file.getvalue())).llf == result.llf
    True
    """
    header, arrays = read_archive(path)
    if header["version"] == 1:
        saved = version1.upgrade(header, arrays)
    else:
        _schema_named(header["version"], header["kind"])  # before meeting a newer release's tags
        saved = decode(header, arrays)
    schema = SCHEMAS[saved["kind"]]
    model = schema.read_model(saved["model"])
    return model if saved["results"] is None else schema.read_results(saved["results"], model)


# Pickles name the two functions below, so their module, names and arguments are permanent.


def unpickle_model(
    version: int, kind: str, subclass: type | None, record: Record, source: Record | None
) -> Any:
    """Rebuild a pickled model.

    Parameters
    ----------
    version : int
        The format of `record`.
    kind : str
        The name of its schema.
    subclass : type or None
        The model's class, unless it is ordstat's own.
    record : dict
        The model's record.
    source : dict or None
        The caller's data, in which cluster columns are looked up.

    Returns
    -------
    object
        The model.
    """
    model = _schema_named(version, kind).read_model(record)
    if source is not None:
        model.training_data.source = Table(source["data"], source["argument"])
        model.training_data.source.index = source["index"]
    model.__class__ = subclass or type(model)
    return model


def unpickle_results(
    version: int, kind: str, subclass: type | None, record: Record, model: Any
) -> Any:
    """Rebuild pickled results.

    Parameters
    ----------
    version : int
        The format of `record`.
    kind : str
        The name of its schema.
    subclass : type or None
        The results' class, unless it is ordstat's own.
    record : dict
        The results' record.
    model : object
        Their model, which was pickled as an object of its own.

    Returns
    -------
    object
        The results.
    """
    results = _schema_named(version, kind).read_results(record, model)
    results.__class__ = subclass or type(results)
    return results


def _source_record(source: Table | None) -> Record | None:
    if source is None:
        return None
    return {"data": source.data, "argument": source.argument, "index": source.index}


def _schema_of(storable: Storable) -> Schema:
    (schema,) = (
        each
        for each in SCHEMAS.values()
        if isinstance(storable, (each.model_class, each.results_class))
    )
    return schema


def _schema_named(version: int, kind: str) -> Schema:
    if version > FORMAT_VERSION or kind not in SCHEMAS:
        raise StorageError(
            f"This model was saved by a newer ordstat (format version {version}, kind {kind!r}); "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade ordstat."
        )
    return SCHEMAS[kind]
