"""The import is light, and a missing extra is named."""

import subprocess
import sys

import pytest

from ordstat.options import import_extra


def test_import_loads_no_optional_dependency():
    script = "import sys, ordstat, ordstat.formula.api; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "ordstat" in loaded.stdout.split()
    assert not {"matplotlib", "sklearn", "dask"} & set(loaded.stdout.split())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"ordstat\[plot\]"):
        import_extra("matplotlib", "plot")
