"""From the columns of replicate weights, and the name of their method, to an estimator."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ordstat.covariance.replicates import LinearizedReplicates, Replicates, ReplicateWeights
from ordstat.covariance.rows import FittedRows
from ordstat.data.table import Table
from ordstat.exceptions import CovarianceWarning, warn
from ordstat.options import choose, flag, listing, non_negative, suggestion, whole_number


class _Method(NamedTuple):
    """A way to make replicates. `scale` takes their number, if that is enough to know it."""

    title: str
    scale: Callable[[int], float] | None


_METHODS = {
    "jk1": _Method("jackknife replicates", lambda count: (count - 1) / count),
    "jk2": _Method("paired jackknife replicates", lambda count: 1.0),
    "jkn": _Method("stratified jackknife replicates", None),
    "brr": _Method("balanced repeated replicates", lambda count: 1 / count),
    "fay": _Method("balanced repeated replicates", lambda count: 1 / count),
    "sdr": _Method("successive-difference replicates", lambda count: 4 / count),
    "bootstrap": _Method("bootstrap replicates", lambda count: 1 / (count - 1)),
}


def read_replicates(
    rows: FittedRows,
    weights: Any = None,
    method: str | None = None,
    rho: float | None = None,
    scale: Any = None,
    df: int | None = None,
    mse: bool = True,
    combined: bool = True,
    refit: bool = True,
) -> Replicates | LinearizedReplicates:
    """Read a design that is given as replicate weights."""
    rows.training_data.require_rows('cov_type="replicate"')
    if weights is None or (method is None and scale is None):
        raise ValueError(
            'cov_type="replicate" needs the weights and their method, as in cov_kwds={"weights": '
            '"PWGTP", "method": "sdr"}. The survey\'s documentation names the method: '
            f"{listing(list(_METHODS))}. For any other, give its scale."
        )
    columns = _columns(rows, weights)
    scales, title = _scales(len(columns), method, rho, scale)
    factors = _factors(rows, columns, flag("combined", combined))
    df = _rank(factors) - 1 if df is None else whole_number("df", df)
    if not df:
        raise ValueError(
            "The replicate weights are all in proportion to each other in the rows that the model "
            "uses, so they give no variance."
        )
    _warn_if_off_centre(factors)
    design = ReplicateWeights(factors, scales, df, f"{len(scales):,} {title}", flag("mse", mse))
    return Replicates(design) if flag("refit", refit) else LinearizedReplicates(design)


def _columns(rows: FittedRows, weights: Any) -> list:
    """Return the name or the values of each replicate."""
    if isinstance(weights, str):
        columns = _matching_names(rows, weights)
    elif np.ndim(weights) == 1 and all(isinstance(each, str) for each in weights):
        columns = list(weights)
        if len(set(columns)) < len(columns):
            raise ValueError("weights names a column more than once.")
    else:
        table = Table(weights, "weights")
        columns = [table[name] for name in table.names]
    own = rows.training_data.extra_names.get("sampling_weights")
    if any(isinstance(each, str) and each == own for each in columns):
        raise ValueError(f"weights has {own!r}, which is the sampling weight and no replicate.")
    if len(columns) < 2:
        raise ValueError("weights needs a column for each replicate, and at least two of them.")
    return columns


def _matching_names(rows: FittedRows, pattern: str) -> list[str]:
    """Find the columns of a stem ("rw", "rw*"), a range ("rw1-rw80") or a regular expression."""
    names, text = rows.source("weights", pattern).names, pattern.strip()
    stem, first, last = text.removesuffix("*"), 0.0, np.inf
    if span := re.fullmatch(r"(.*?)(\d+) *[-:] *\1(\d+)", text):
        stem, first, last = span[1], int(span[2]), int(span[3])
    own = rows.training_data.extra_names.get("sampling_weights")
    numbered = re.compile(rf"{re.escape(stem)}[_.]?(\d+)", re.IGNORECASE)
    found = sorted(
        (int(match[1]), name)
        for name in names
        if name != own and (match := numbered.fullmatch(name)) and first <= int(match[1]) <= last
    )
    if found:
        numbers = [number for number, _ in found]
        ends = (int(first), int(last)) if span else (min(numbers[0], 1), numbers[-1])
        if numbers != list(range(ends[0], ends[1] + 1)):
            raise ValueError(
                f"weights={pattern!r} finds {len(found)} columns, but they are not numbered from "
                f"{ends[0]} to {ends[1]}, once each. Read the rest in, or pass a list of names."
            )
        if not span and numbers[0] == 0:  # The CPS numbers its full-sample weight 0.
            raise ValueError(
                f"weights={pattern!r} finds {found[0][1]!r}, which may be the full-sample weight. "
                f'Give the range of the replicates, as in "{found[1][1]}-{found[-1][1]}".'
            )
        return [name for _, name in found]
    try:
        matching = [name for name in names if name != own and re.fullmatch(text, name)]
    except re.error:
        matching = []
    if not matching:
        stems = {name.rstrip("0123456789") for name in names if name[-1:].isdigit()}
        raise ValueError(
            f'weights={pattern!r} matches no columns. Give their stem, as "rw" for rw1, rw2 and so '
            f"on, or a list of their names.{suggestion(stem, sorted(stems))}"
        )
    return matching


def _scales(count: int, method: str | None, rho: Any, scale: Any) -> tuple[np.ndarray, str]:
    """Return each replicate's multiplier in the covariance, and what to call the replicates."""
    method = method if method is None else choose("method", method, _METHODS)
    title, usual = _Method("replicates", None) if method is None else _METHODS[method]
    if rho is not None and method not in ("brr", "fay"):
        raise ValueError('rho is the coefficient of method="fay", and goes with no other method.')
    if rho is not None and (rho := non_negative("rho", rho)):
        if rho >= 1:
            raise ValueError(f"rho must be below 1, not {rho:g}.")
        title += f" (Fay, rho = {rho:g})"
    if scale is not None:
        scales = np.array([non_negative("scale", each) for each in np.ravel(scale).tolist()])
        if len(scales) not in (1, count) or not scales.any():
            raise ValueError(
                f"scale must be a positive number, or one for each of {count} weights."
            )
        return np.resize(scales, count), title
    if usual is None:
        raise ValueError(
            'method="jkn" needs a scale for each replicate: (n - 1) / n, for a stratum of n units.'
        )
    if method == "fay" and rho is None:
        raise ValueError(
            "method=\"fay\" needs rho, from the survey's documentation. PISA's is 0.5."
        )
    return np.full(count, usual(count) / (1 - (rho or 0)) ** 2), title


def _factors(rows: FittedRows, columns: list, combined: bool) -> np.ndarray:
    """Return the replicates' weights over the sampling weights, for the fitted rows."""
    sampling = rows.training_data.require_rows("This cov_type").extras.get("sampling_weights")
    ones = rows.in_fit(np.ones(rows.training_data.n_rows))
    base = ones if sampling is None else rows.in_fit(sampling)
    factors = np.empty((len(columns), len(base)))
    for replicate, column in zip(factors, columns, strict=True):
        replicate[:] = rows.in_fit(rows.read_numbers("weights", column))
    if combined:
        factors /= base
    totals = factors @ base
    if len(empty := np.flatnonzero(totals <= 0)):
        raise ValueError(
            f"Replicate(s) {listing((empty + 1).tolist())} give no weight to the rows that the "
            "model uses, so those rows lie in too few sampling units to have a variance."
        )
    # The two kinds of weight may be in different units, as when only one was scaled to mean 1.
    factors *= base.sum() / totals.mean()
    return factors


def _rank(factors: np.ndarray) -> int:
    products = factors @ factors.T
    sizes = np.sqrt(products.diagonal())
    # Files hold weights to about five digits, and the eigenvalues are on the scale of squares.
    return int(np.count_nonzero(np.linalg.eigvalsh(products / np.outer(sizes, sizes)) > 1e-10))


def _warn_if_off_centre(factors: np.ndarray) -> None:
    """Warn if a row's factors do not average 1, by more than any of the methods would leave."""
    means = factors.mean(axis=0)
    spread = np.vdot(factors, factors) / factors.size - 2 * means.mean() + 1
    if np.mean((means - 1) ** 2) > (0.05 + 3 / len(factors)) * spread:
        warn(
            "The replicate weights do not vary about the sampling weights, so the errors are "
            "likely wrong. Give the model the full-sample weight that goes with them, as "
            'sampling_weights. If they are multipliers of it, set "combined" in cov_kwds to False.',
            CovarianceWarning,
        )
