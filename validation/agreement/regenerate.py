"""Rebuild the stored output in ``validation/reference``.

    python -m validation.agreement.regenerate [part ...]

The R parts need ``Rscript`` on the PATH, and "mord" needs that package.
"""

import argparse
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from validation.agreement import (
    brant_direct,
    datasets,
    fixed_effects,
    margin_programmes,
    mixed,
    mord_fits,
)
from validation.agreement.cases import R_PARTS


def run_r(script: str) -> None:
    """Run one of the scripts in ``validation/r``."""
    if (rscript := shutil.which("Rscript")) is None:
        raise SystemExit("Rscript is not on the PATH. docs/validation.md says how to install R.")
    with tempfile.TemporaryDirectory() as folder:
        anes96 = Path(folder) / "anes96.csv"
        datasets.load("anes96").to_csv(anes96, index=False)
        command = [rscript, "--vanilla", f"{script}.R", anes96]
        subprocess.run(command, cwd=Path(__file__).parents[1] / "r", check=True)


PARTS = {script: partial(run_r, script) for script in ("export_data", *R_PARTS)}
PARTS |= {
    "brant": brant_direct.regenerate,
    "elastic_net": partial(run_r, "elastic_net"),
    "fixed_effects": fixed_effects.regenerate,
    "goodness_of_fit": partial(run_r, "goodness_of_fit"),
    "margins": partial(run_r, "margins"),
    "mixed": mixed.regenerate,
    "mord": mord_fits.regenerate,
    "pooling": partial(run_r, "pooling"),
    "programmes": margin_programmes.regenerate,
    "surveys": partial(run_r, "surveys"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parts = parser.parse_args().parts or PARTS
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in parts:
        print(part, flush=True)
        PARTS[part]()


if __name__ == "__main__":
    main()
