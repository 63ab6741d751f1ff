"""Chi-square tests, and the table in which every test of equal slopes is reported."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ordstat.estimation.problem import Names
from ordstat.exceptions import NotAvailableError
from ordstat.options import critical_value
from ordstat.report import Summary, Table


class ChiSquareTest(NamedTuple):
    """A test's statistic, p-value and degrees of freedom, in statsmodels' order."""

    statistic: float
    pvalue: float
    df: int


def chi_square(statistic: float, df: int) -> ChiSquareTest:
    """Refer a statistic to the chi-square distribution."""
    statistic = max(float(statistic), 0.0)
    return ChiSquareTest(statistic, float(special.chdtrc(df, statistic)), int(df))


def z_table(estimates: np.ndarray, errors: Any, index: Any, alpha: float) -> pd.DataFrame:
    """Return estimates with their normal tests and intervals."""
    reach = critical_value(alpha) * errors
    with np.errstate(all="ignore"):
        z = estimates / errors
    columns = {"estimate": estimates, "std_error": errors, "z": z}
    columns["pvalue"] = 2 * special.ndtr(-np.abs(z))
    columns |= {"ci_lower": estimates - reach, "ci_upper": estimates + reach}
    return pd.DataFrame(columns, index)


def wald(estimate: np.ndarray, root: np.ndarray) -> ChiSquareTest:
    """Test that `estimate`, with covariance ``root @ root.T``, is zero.

    Restrictions that repeat others don't count towards the degrees of freedom.
    """
    errors = np.linalg.norm(root, axis=1)
    errors[errors == 0] = 1
    scaled = estimate / errors
    vectors, values, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    kept = values > 1e-10 * values.max(initial=0)
    along = scaled @ vectors[:, kept]
    if not kept.any() or np.linalg.norm(scaled - vectors[:, kept] @ along) > 1e-6 * (
        1 + np.linalg.norm(scaled)
    ):
        raise NotAvailableError(
            f"the covariance of the {len(estimate)} restriction(s) has rank {kept.sum()}, as it "
            "has with too few clusters or replicates, or where constraints fix them"
        )
    return chi_square(np.sum((along / values[kept]) ** 2), kept.sum())


def adjusted(test: ChiSquareTest, design_df: int | None) -> ChiSquareTest:
    """Refer a Wald statistic to Hotelling's distribution, if its covariance has `design_df`.

    With the many restrictions of equal slopes, the chi-square rejects far too often on a few
    dozen clusters.
    """
    if design_df is None:
        return test
    if test.df > design_df:
        raise NotAvailableError(f"there are too few clusters for {test.df} restrictions")
    spare = design_df - test.df + 1
    ratio = test.statistic * spare / (test.df * design_df)
    return test._replace(pvalue=float(special.fdtrc(test.df, spare, ratio)))


@dataclass(frozen=True, repr=False)
class EqualSlopesTest:
    """A test that slopes are equal across cuts. A small p-value speaks for freeing.

    Attributes
    ----------
    statistic, df, pvalue : float
        The omnibus test, over every column in `table`.
    table, term_table : DataFrame
        By column and by term: ``statistic``, ``df``, ``pvalue``, and ``free``, whether the
        model frees it. If any row cannot be tested, a ``reason`` column says why.
    freed, shared : ChiSquareTest or None
        The test over the model's freed columns together, and over its shared ones.
    binary_fits : DataFrame or None
        For Brant's test, the intercept and slopes of each binary model, a row for each cut.
    notes : list of str
    """

    title: str
    statistic: float
    df: int
    pvalue: float
    table: pd.DataFrame
    term_table: pd.DataFrame
    freed: ChiSquareTest | None
    shared: ChiSquareTest | None
    notes: list[str]
    binary_fits: pd.DataFrame | None = None

    def summary(self) -> Summary:
        """Return the tests as text, HTML, LaTeX or CSV."""
        together = {"All": ChiSquareTest(self.statistic, self.pvalue, self.df)}
        if self.freed and self.shared:
            together |= {"Freed": self.freed, "Shared": self.shared}
        omnibus = pd.DataFrame(together.values(), together)[["statistic", "df", "pvalue"]]
        frames = {"Together": omnibus, "By column": self.table}
        if len(self.term_table) < len(self.table):
            frames["By term"] = self.term_table
        tables = [
            Table.from_frame(title, frame.drop(columns="reason", errors="ignore"))
            for title, frame in frames.items()
        ]
        return Summary(self.title, tables, [*self.notes, *self.reasons])

    @property
    def reasons(self) -> list[str]:
        """A sentence for each column or term that cannot be tested."""
        reasons = {**self.term_table.get("reason", {}), **self.table.get("reason", {})}
        return [f"{name} cannot be tested: {why}." for name, why in reasons.items() if why]

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def tabulate(
    title: str,
    test: Callable[[tuple[int, ...]], ChiSquareTest],
    columns: Sequence[int],
    freed: Sequence[int],
    names: Names,
    df_each: int,
    notes: list[str],
    binary_fits: pd.DataFrame | None = None,
) -> EqualSlopesTest:
    """Run `test` on each column, each term and all together; it may add to `notes`."""

    @functools.cache
    def attempt(group: tuple[int, ...]) -> tuple[ChiSquareTest, str]:
        try:
            return test(group), ""
        except NotAvailableError as error:
            return ChiSquareTest(np.nan, np.nan, df_each * len(group)), str(error)

    def frame(groups: dict[str, list[int]]) -> pd.DataFrame:
        results, reasons = zip(*(attempt(tuple(group)) for group in groups.values()), strict=True)
        table = pd.DataFrame(results, list(groups))[["statistic", "df", "pvalue"]]
        table = table.assign(free=[set(group) <= set(freed) for group in groups.values()])
        return table.assign(reason=reasons) if any(reasons) else table

    table = frame({names.columns[column]: [column] for column in columns})
    term_table = frame(names.by_term(columns))
    omnibus, reason = attempt(tuple(columns))
    parts = [tuple(c for c in columns if (c in freed) == wanted) for wanted in (True, False)]
    of_freed, of_shared = (attempt(part)[0] if part else None for part in parts)
    if reason:
        notes.append(f"The columns cannot be tested together: {reason}.")
    statistic, pvalue, df = omnibus
    return EqualSlopesTest(
        title, statistic, df, pvalue, table, term_table, of_freed, of_shared, notes, binary_fits
    )
