"""The data sets that the comparisons fit."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.datasets import anes96

REFERENCE = Path(__file__).resolve().parents[1] / "reference"
# Stata's files state no licence, so they stay outside the repository, in a folder that you name.
STATA_FOLDER = os.environ.get("STATA_FOLDER")
STATA_SETS = ("ordwarm2", "ologit")


def why_missing(name: str) -> str:
    """Say why a data set cannot be loaded here, or return "" if it can."""
    if name in STATA_SETS and not STATA_FOLDER:
        return f"{name}.dta is not shipped, as it states no licence, and STATA_FOLDER is not set"
    return ""


@cache
def load(name: str) -> pd.DataFrame:
    """Return a data set, with its categories in their order."""
    if name == "anes96":
        return _with_survey_design(anes96.load_pandas().data.astype({"PID": int}))
    if name in STATA_SETS:
        path = Path(STATA_FOLDER, f"{name}.dta")
        return pd.read_stata(path, convert_categoricals=False)
    levels = json.loads((REFERENCE / "data" / "levels.json").read_text())[name]
    types = {column: pd.CategoricalDtype(order, ordered=True) for column, order in levels.items()}
    table = pd.read_csv(REFERENCE / "data" / f"{name}.csv", dtype=types)
    return table.astype({"DAY": "category"}) if name == "soup" else table


def _with_survey_design(table: pd.DataFrame) -> pd.DataFrame:
    """Add made-up weights, and strata of uneven sizes whose units share their labels."""
    row = np.arange(len(table))
    stratum = np.sqrt(row).astype(int) // 5
    return table.assign(weight=0.5 + table["TVnews"] / 2, stratum=stratum, unit=row // 5 % 30)
