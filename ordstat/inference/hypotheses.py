"""Wald and likelihood-ratio tests, and the table in which tests of equal slopes are reported."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.covariance.matrix import Covariance
from ordstat.estimation.specification import Names
from ordstat.exceptions import NotAvailableError
from ordstat.inference.estimand import Estimand
from ordstat.inference.reference import Reference
from ordstat.linalg.rank import row_space
from ordstat.report import Summary, Table, probability


class ChiSquareTest(NamedTuple):
    """A statistic on the chi-square scale, its p-value and its number of restrictions.

    The p-value allows for the covariance and its degrees of freedom, so it need not be the
    chi-square's.
    """

    statistic: float
    pvalue: float
    df: int


def wald_statistic(values: np.ndarray, root: np.ndarray) -> tuple[float, int]:
    """Return the statistic for `values`, with covariance ``root @ root.T``, and its rank.

    Restrictions that repeat others don't count.
    """
    whitening, fixed = row_space(root)
    whitened = whitening @ values
    if not len(whitening) or np.linalg.norm(fixed @ values) > 1e-6 * (1 + np.linalg.norm(whitened)):
        raise NotAvailableError(
            f"the covariance of the {len(values)} restriction(s) has rank {len(whitening)}, as it "
            "has with too few clusters or replicates, or where constraints fix them"
        )
    return float(whitened @ whitened), len(whitening)


def wald_test(figures: Estimand, covariance: Covariance, reference: Reference) -> ChiSquareTest:
    """Test that some figures are all zero."""
    statistic, rank = wald_statistic(figures.value.ravel(), figures.root(covariance))
    return ChiSquareTest(statistic, reference.wald_pvalue(statistic, rank), rank)


def describe_test(test: ChiSquareTest, reference: Reference) -> str:
    """Write a test whose p-value is that of its statistic under `reference`."""
    statistic = f"chi2({test.df}) = {test.statistic:.2f}"
    if reference.df is not None:
        ratio, denominator = reference.as_f(test.statistic, test.df)
        statistic = f"F({test.df}, {denominator:.10g}) = {ratio:.2f}"
    p = probability(test.pvalue)
    return f"{statistic}, p " + (f"< {p[1:]}" if "<" in p else f"= {p}")


def design_effects(
    restrictions: np.ndarray,
    covariance: Covariance,
    model_based: Covariance,
    df: int,
    unit: float = 1.0,
) -> np.ndarray:
    """Return the `df` eigenvalues of some restrictions' covariance over their model-based one.

    A restriction that has no variance, on a constraint or at infinity, gets the others' mean.
    `unit` multiplies the model-based covariance.
    """
    whitening = row_space(model_based.project(restrictions))[0][:df]
    relative = whitening @ covariance.project(restrictions)
    values = np.linalg.eigvalsh(relative @ relative.T).clip(0) / unit
    return np.pad(
        values, (0, df - len(values)), constant_values=values.mean() if len(values) else 1
    )


def ratio_test(gain: float, effects: np.ndarray, reference: Reference) -> ChiSquareTest:
    """Test a gain in log-likelihood, given the design effect of each restriction."""
    statistic = max(2 * float(gain), 0.0)
    return ChiSquareTest(statistic, reference.ratio_pvalue(statistic, effects), len(effects))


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
    slopes_root : ndarray or None
        A square root of those slopes' joint covariance, with first axes for the cut and the column.
    notes : list of str
        Which covariance, distribution and form the tests use.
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
    slopes_root: np.ndarray | None = None

    def summary(self) -> Summary:
        """Tabulate the tests.

        Returns
        -------
        Summary
            It renders as text, HTML, LaTeX, CSV, Markdown and Word.
        """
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
