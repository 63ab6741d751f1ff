"""The Python blocks of the README and of each page run, in order, without a warning.

A text block that directly follows a Python block is what that block prints.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(
    r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)


def examples(page):
    """Return each block's code, and its output or an empty string."""
    return EXAMPLE.findall(page.read_text("utf-8"))


MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for code, shown in examples(page):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split(), f"{code}\nprints\n{printed}"
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_with_examples_shows_their_output(page):
    assert any(shown for _, shown in examples(page))


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_every_text_block_is_the_output_of_an_example(page):
    n_blocks = len(re.findall(r"^\s*```text", page.read_text("utf-8"), re.MULTILINE))
    assert n_blocks == sum(bool(shown) for _, shown in examples(page))


def test_the_quickstart_script_holds_the_readmes_example():
    (code, _), *_ = examples(ROOT / "README.md")
    assert code in (ROOT / "docs/examples/quickstart.py").read_text("utf-8")
