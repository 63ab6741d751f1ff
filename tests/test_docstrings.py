"""Everything on the API page has a complete numpydoc docstring, and every example runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import ordstat

API = Path(__file__).parents[1] / "docs" / "api.md"
CHECKS = {
    *("GL03", "GL05", "GL06", "GL07"),  # spacing, and known sections in their order
    *("GL08", "SS01"),  # a docstring, with a summary
    *("PR01", "PR02", "PR03", "PR04", "PR07", "PR10"),  # each parameter, typed and described
    *("RT01", "RT03"),  # what is returned, described
}
ESTIMATORS = ("*Model", "*Kriging", "*Classifier", "*ClassifierCV", "*Regressor")
TESTS = ("*_test", "*_test_terms", "autofit")
PROPERTIES = (property, cached_property)


def is_ours(thing) -> bool:
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "ordstat"


def listed() -> Iterator[str]:
    """Yield the classes and functions that the page names, alone or by their module."""
    directives = r"^\.\. auto(module|class|function|exception):: ([\w.]+).*\n((?: +:.*\n)*)"
    for kind, name, options in re.findall(directives, API.read_text("utf-8"), re.MULTILINE):
        if kind != "module":
            yield name
        elif ":no-members:" not in options:
            module = pkgutil.resolve_name(name)
            own = [key for key, each in vars(module).items() if inspect.getmodule(each) is module]
            for key in getattr(module, "__all__", own):
                if not key.startswith("_") and callable(getattr(module, key)):
                    yield f"{name}.{key}"


def members(cls: type) -> Iterator[str]:
    """Yield the public methods and properties that ordstat defines, in the class or its bases."""
    for name in dir(cls):
        if name.startswith("_"):
            continue
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = vars(owner)[name]
        # scikit-learn plants methods of its own, such as set_fit_request, in its subclasses.
        is_method = inspect.isroutine(member) and is_ours(getattr(cls, name))
        if is_ours(owner) and (is_method or isinstance(member, PROPERTIES)):
            yield name


def public_names() -> list[str]:
    names = []
    for name in listed():
        names.append(name)
        if inspect.isclass(found := pkgutil.resolve_name(name)):
            names += [f"{name}.{member}" for member in members(found)]
    return names


def is_built_by_users(name: str) -> bool:
    """Results and other returned objects show no constructor, so they list no parameters."""
    return not name.endswith("Results") and f":: {name}()" not in API.read_text("utf-8")


NAMES = public_names()
WITH_FORMULAS = [
    name
    for name in NAMES
    if any(fnmatch(name.rpartition(".")[2], pattern) for pattern in (*ESTIMATORS, *TESTS))
    and callable(pkgutil.resolve_name(name))  # not a property that says why there is no such test
]


def test_the_page_is_read_whole():
    assert {
        "ordstat.formula.api.ordinal",
        "ordstat.GeneralizedOrdinalResults.save",
        "ordstat.GeneralizedOrdinalResults.params",
        "ordstat.exceptions.SeparationError",
        "ordstat.sklearn.OrdinalClassifier.fit",
    } <= set(NAMES)
    assert "ordstat.sklearn.OrdinalClassifier.get_params" not in NAMES
    assert "ordstat.GeneralizedOrdinalResults.brant_test" in WITH_FORMULAS


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_is_valid(name):
    found, checks = pkgutil.resolve_name(name), CHECKS
    if isinstance(found, PROPERTIES):
        # A summary says what it returns. numpydoc also fails to read one made from a lambda.
        assert inspect.getdoc(found), "GL08: The property has no docstring"
        return
    if inspect.isclass(found) and (issubclass(found, Exception) or not is_built_by_users(name)):
        checks = CHECKS - {"PR01"}
    assert [f"{code}: {text}" for code, text in validate(name)["errors"] if code in checks] == []


@pytest.mark.parametrize("name", WITH_FORMULAS)
def test_estimators_and_tests_have_notes_and_references(name):
    sections = NumpyDocString(inspect.getdoc(pkgutil.resolve_name(name)) or "")
    assert [title for title in ("Notes", "References") if not sections[title]] == []


def examples() -> list[doctest.DocTest]:
    names = [
        "ordstat",
        *(each.name for each in pkgutil.walk_packages(ordstat.__path__, "ordstat.")),
    ]
    found = [doctest.DocTestFinder().find(importlib.import_module(name)) for name in names]
    return [test for tests in found for test in tests if test.examples]


@pytest.mark.parametrize("example", examples(), ids=lambda example: example.name)
def test_the_examples_print_what_they_show(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    outcome = runner.run(example, out=report.append)
    plt.close("all")
    assert not outcome.failed, "".join(report)
