"""Brant's test: are the slopes of the separate binary models for ``y > k`` equal?"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.problem import Problem, Specification, refuse_too_many
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.families.links import LINKS
from ordstat.inference.covariance import bootstrap_root, refit_replicate, square_root
from ordstat.inference.hypotheses import ChiSquareTest, EqualSlopesTest, adjusted, tabulate, wald
from ordstat.inference.sampling import Sampling
from ordstat.linalg.arrow import upper_root
from ordstat.linalg.products import inner
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.function import RowLoss
from ordstat.objective.predictor import Predictor
from ordstat.options import listing


def brant_test(problem: Problem, sampling: Sampling, cut_names: list[str]) -> EqualSlopesTest:
    """Run the test on all of the problem's columns, shared or freed."""
    layout, names = problem.spec.layout, problem.names
    size = len(layout.columns) + len(layout.scale) + 1
    refuse_too_many(size * layout.n_cuts, "Brant's test")
    fits = _binary_fits(problem, cut_names)
    coordinates = fits[0].problem.coordinates
    estimates = np.array([coordinates.at_mean_scale(fit.solution.point) for fit in fits])
    notes, row_loss = sampling.notes, fits[0].problem.objective.row_loss

    def reported(root: np.ndarray) -> np.ndarray:
        return np.array([coordinates.at_mean_scale(part) for part in np.split(root, len(fits))])

    own = _model_based_root(problem, row_loss, [fit.solution.point for fit in fits])
    is_sparse = own is None
    if own is None:
        # The binary fits cross badly, as empty cells make them. Parallel fits never do.
        own = _model_based_root(problem, row_loss, _parallel_points(problem))
    if own is None:
        raise NotAvailableError("Brant's test is not computable: its covariance is singular.")
    root = model_based = reported(own)
    if sampling.kind == "bootstrap":
        root = bootstrap_root(problem, sampling, partial(_refit_all, fits))
        root = root.reshape(len(fits), size, -1)
    elif sampling.kind != "nonrobust":
        root = reported(_sandwich_root(problem, fits, sampling))
    elif is_sparse:
        notes.append("The binary fits cross, so the covariance is that under equal slopes.")
    design_effect = np.median((root**2).sum(axis=2) / (model_based**2).sum(axis=2))

    def test(columns: tuple[int, ...]) -> ChiSquareTest:
        where = np.searchsorted(layout.columns, columns)
        differences = np.diff(estimates[:, where], axis=0).ravel()
        spread, expected = (
            np.diff(each[:, where], axis=0).reshape(len(differences), -1)
            for each in (root, model_based)
        )
        found = adjusted(wald(differences, spread), sampling.design_df)
        if is_sparse and _least_ratio(spread, expected) < 0.1 * design_effect:
            raise NotAvailableError(
                "some cells of level by column have too few rows for this covariance, which would "
                "reject far too often; merge rare categories or levels"
            )
        return found

    labels = [names.columns[column] for column in layout.columns]
    labels += [f"scale[{names.scale[column]}]" for column in layout.scale]
    table = np.column_stack([-estimates[:, -1], estimates[:, :-1]])
    return tabulate(
        "Brant test of equal slopes",
        test,
        layout.columns,
        layout.freed,
        names,
        layout.n_cuts - 1,
        notes,
        pd.DataFrame(table, cut_names, ["Intercept", *labels]),
    )


def _least_ratio(root: np.ndarray, reference: np.ndarray) -> float:
    """Return the least variance of any contrast, relative to that under the reference."""
    relative = linalg.solve_triangular(upper_root(reference.T), root, trans="T")
    return linalg.svdvals(relative).min() ** 2


def _split_at(cut: int, block: Block) -> Block:
    assert block.levels is not None
    return block._replace(levels=(block.levels > cut).astype(np.intp))


def _binary_fits(problem: Problem, cut_names: list[str]) -> list[Fit]:
    spec, moments = problem.spec, problem.moments.exog
    if spec.alpha and (extra := set(spec.layout.columns) - set(moments.independent_columns())):
        names = listing([problem.names.columns[column] for column in sorted(extra)])
        raise NotAvailableError(
            f"Brant's test is not computable: its fits have no penalty, and {names} is collinear."
        )
    binary = problem.changed(
        layout=replace(spec.layout.freeing(()), n_cuts=1),
        # With one cut and the logit link this is the same objective, in half the work.
        loss="all_threshold" if spec.link == "logit" else "cumulative_link",
        margin="logistic",
        alpha=0.0,
        monotone=(),
    )
    fits = []
    for cut, name in enumerate(cut_names):
        counts = np.array([problem.counts[: cut + 1].sum(), problem.counts[cut + 1 :].sum()])
        blocks = problem.blocks.transformed(partial(_split_at, cut))
        failure = f"Brant's test is not computable: the binary fit at {name}"
        try:
            fits.append(solve(replace(binary, blocks=blocks, counts=counts)))
        except SeparationError as error:
            raise NotAvailableError(
                f"{failure} is separated by {listing(error.columns)}. Use parallel_test, which "
                "tests each term on its own, or merge rare levels"
                + (", or drop the scale terms." if spec.layout.scale else ".")
            ) from error
        if not fits[-1].solution.converged or fits[-1].factor is None:
            raise NotAvailableError(f"{failure} did not converge.")
    return fits


def _parallel_points(problem: Problem) -> list[np.ndarray]:
    """Return the binary models' points if slopes are equal."""
    spec = problem.spec
    point = solve(
        replace(problem, spec=Specification(spec.layout.freeing(()), spec.link))
    ).solution.point
    common, cuts = np.split(point, [spec.layout.n_common])
    return [np.append(common, cut) for cut in cuts]


def _refit_all(fits: list[Fit], rows: MemoryBlocks) -> np.ndarray:
    again = [
        refit_replicate(fit.problem, fit.params, rows.transformed(partial(_split_at, cut)))
        for cut, fit in enumerate(fits)
    ]
    return np.concatenate([f.problem.coordinates.at_mean_scale(f.solution.point) for f in again])


def _sandwich_root(problem: Problem, fits: list[Fit], sampling: Sampling) -> np.ndarray:
    """Return a root of the covariance of the stacked estimating equations' solution."""
    points = [fit.solution.point for fit in fits]
    scores = partial(_stacked_scores, fits[0].problem.objective.row_loss, points)
    size = len(points[0])
    meat = sampling.meat(problem.blocks, scores, size * len(fits), size)
    whiten = linalg.block_diag(*(f.factor.whiten(np.eye(size)) for f in fits if f.factor))
    return whiten.T @ square_root(whiten @ meat @ whiten.T)


def _stacked_scores(row_loss: RowLoss, points: list[np.ndarray], block: Block) -> np.ndarray:
    return np.vstack([row_loss.row_gradients(p, _split_at(k, block)) for k, p in enumerate(points)])


def _model_based_root(
    problem: Problem, row_loss: RowLoss, points: list[np.ndarray]
) -> np.ndarray | None:
    """Return a root of Brant's own covariance, or None if that is not positive definite."""
    size = len(points[0])
    upper = problem.blocks.total(
        partial(_expected_products, problem.spec.link, row_loss, points), 2 * size * len(points)
    )
    # Block (l, m) is the transpose of block (m, l).
    meat = np.triu(upper) + np.triu(upper, 1).T
    try:
        lower = np.linalg.cholesky(meat)
    except np.linalg.LinAlgError:
        return None
    parts = [slice(first, first + size) for first in range(0, len(meat), size)]
    return np.vstack([linalg.cho_solve(linalg.cho_factor(meat[p, p]), lower[p]) for p in parts])


def _expected_products(
    link_name: str, row_loss: RowLoss, points: list[np.ndarray], block: Block
) -> np.ndarray:
    """Return the upper blocks of the scores' covariance under the binary models.

    For cuts m <= l, the indicators have covariance F_m (1 - F_l). Dividing by their variances
    leaves one factor for each cut, so a row of blocks is one product.
    """
    link, size = LINKS[link_name], len(points[0])
    left, right = [], np.empty((len(points), size, block.n_rows))
    for cut, point in enumerate(points):
        predictor = Predictor(block, row_loss.coordinates, point, adjacent=False)
        cdf, survival, density = link.tails(link.clip(predictor.t))
        right[cut] = predictor.row_gradients(density / cdf)
        left.append(block.weigh(cdf / survival))
    products = np.zeros((len(points) * size,) * 2)
    for cut, odds in enumerate(left):
        later = right[cut:].reshape(-1, block.n_rows)
        products[cut * size : (cut + 1) * size, cut * size :] = inner(right[cut] * odds, later)
    return products
