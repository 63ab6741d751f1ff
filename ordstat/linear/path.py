"""The regularisation path of a model, and the fits that cross-validation chooses on it."""

import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm.auto import tqdm

from ordstat.estimation.end_categories import is_informative
from ordstat.estimation.fitting import check_spared
from ordstat.estimation.matrix_free import MANY_COLUMNS
from ordstat.estimation.path import default_alphas, follow_path
from ordstat.estimation.specification import Specification
from ordstat.exceptions import (
    ConvergenceWarning,
    NotAvailableError,
    RegularizationWarning,
    SizeError,
    warn,
)
from ordstat.linear.cross_validation import HeldOutLoss, cross_validate
from ordstat.linear.folds import among, read_folds
from ordstat.linear.path_plot import plot_path
from ordstat.linear.selected import selected_columns, unequal_columns
from ordstat.linear.specify import define, penalized_problem
from ordstat.options import listing, non_negative, proportion, whole_number

if TYPE_CHECKING:
    from ordstat.linear.model import GeneralizedOrdinalModel
    from ordstat.linear.results import GeneralizedOrdinalResults

MAX_PATH_CELLS = 200_000_000
# A held-out loss that changes by less than this share for a tenfold alpha has levelled off.
_LEVEL = 1e-3


class RegularizationPath:
    """A model's fits at falling values of alpha, as its ``regularization_path`` returns them.

    Parameters
    ----------
    model : GeneralizedOrdinalModel
        The model with the path's penalty, at any strength.
    alphas : ndarray
        The strengths, from the largest down.
    estimates : sparse array
        A row of parameters for each.
    converged : ndarray of bool
        Whether each was fitted to a verified optimum.
    held_out : HeldOutLoss, optional
        The result of any cross-validation.

    Attributes
    ----------
    alphas : ndarray
    converged : ndarray of bool
    """

    def __init__(
        self,
        model: "GeneralizedOrdinalModel",
        alphas: np.ndarray,
        estimates: sparse.csr_array,
        converged: np.ndarray,
        held_out: HeldOutLoss | None = None,
    ) -> None:
        self.alphas, self.converged = alphas, converged
        self._model, self._estimates, self._held_out = model, estimates, held_out

    def __repr__(self) -> str:
        text = f"{len(self.alphas)} values of alpha, {self.alphas[0]:.3g} to {self.alphas[-1]:.3g}"
        best = "" if self._held_out is None else f"; the best is {self.best_alpha:.3g}"
        return f"<RegularizationPath: {text}{best}>"

    def _row(self, position: int) -> np.ndarray:
        return self._estimates[[position]].toarray()[0]

    @cached_property
    def params(self) -> Any:
        """The parameters in the columns' own units, with a row for each alpha."""
        table, values = self._model.definition.parameter_table, self._estimates.toarray()
        values = table.widen(values.T, np.reshape([*table.infinite.values()], (-1, 1))).T
        index = pd.Index(self.alphas, name="alpha")
        return pd.DataFrame(values, index, table.index, copy=False) if table.is_labelled else values

    @cached_property
    def n_selected(self) -> np.ndarray:
        """At each alpha, the number of columns that have some slope other than zero."""
        return self._count(selected_columns)

    def _count(self, columns_of: Any) -> np.ndarray:
        layout = self._model.definition.layout
        return np.array([len(columns_of(layout, self._row(j))) for j in range(len(self.alphas))])

    def _require_cv(self) -> HeldOutLoss:
        if self._held_out is None:
            raise NotAvailableError(
                "This path was not cross-validated. Pass cv=5 to regularization_path, or take a "
                "fit of your own choice by path.fit(alpha)."
            )
        return self._held_out

    @property
    def cv_loss(self) -> np.ndarray:
        """At each alpha, the mean loss of a held-out observation: for a likelihood, log loss."""
        return self._require_cv().mean

    @property
    def cv_se(self) -> np.ndarray:
        """The standard errors of `cv_loss`, from its spread between the folds."""
        return self._require_cv().error

    @property
    def best_alpha(self) -> float:
        """The alpha with the least `cv_loss`."""
        return float(self.alphas[self.cv_loss.argmin()])

    @property
    def best_1se_alpha(self) -> float:
        """The largest alpha whose `cv_loss` is within one standard error of the least."""
        loss, best = self.cv_loss, self.cv_loss.argmin()
        if np.isnan(error := self.cv_se[best]):
            raise NotAvailableError("The one-standard-error rule needs at least two folds.")
        return float(self.alphas[(loss <= loss[best] + error).argmax()])

    @cached_property
    def best(self) -> "GeneralizedOrdinalResults":
        """The results at `best_alpha`, fitted to all the rows."""
        return self.fit(self.best_alpha)

    @cached_property
    def best_1se(self) -> "GeneralizedOrdinalResults":
        """The results at `best_1se_alpha`: the simplest model that predicts about as well."""
        if (alpha := self.best_1se_alpha) != self.best_alpha:
            _warn_of_choice(self, self._model.definition.spec, alpha, "best_1se")
        return self.fit(alpha)

    def fit(self, alpha: float, **options: Any) -> "GeneralizedOrdinalResults":
        """Return the results at any alpha, starting from the nearest fit on the path.

        Parameters
        ----------
        alpha : float
            The penalty's strength, which need not be one of `alphas`.
        **options
            As in the model's ``fit``, such as ``cov_type`` for a ridge.

        Returns
        -------
        GeneralizedOrdinalResults
            Its ``model`` has this alpha, and the path's `standardize`.
        """
        alpha, model = non_negative("alpha", alpha, zero=False), copy.copy(self._model)
        spec = model.definition.spec
        spec = replace(spec, penalty=replace(spec.penalty, alpha=alpha))
        model.definition = replace(model.definition, spec=spec)
        start = self._row(int(np.abs(np.log(self.alphas / alpha)).argmin()))
        start = model.definition.parameter_table.report(start)
        return model.fit(**{"start_params": start, **options})

    def remove_data(self) -> None:
        """Drop every training row. With cross-validation, `best` and `best_1se` still predict.

        Raises
        ------
        StorageError
            If what remains would tell about an individual.
        """
        if self._held_out is not None:
            self.best.remove_data()
            if not np.isnan(self.cv_se).any():
                self.best_1se.remove_data()
        self._model.remove_data()

    def summary_frame(self) -> pd.DataFrame:
        """Return the size of each model and any held-out loss, with a row for each alpha.

        Returns
        -------
        DataFrame
            With ``n_selected``; with freed columns ``n_freed``, the number whose slopes differ
            between cuts; and after cross-validation ``cv_loss`` and ``cv_se``.
        """
        columns = {"n_selected": self.n_selected}
        if self._model.definition.layout.freed:
            columns["n_freed"] = self._count(unequal_columns)
        if self._held_out is not None:
            columns |= {"cv_loss": self.cv_loss, "cv_se": self.cv_se}
        return pd.DataFrame(columns, pd.Index(self.alphas, name="alpha"))

    def plot(self, which: str | None = None, ax: Any = None) -> Any:
        """Draw the slopes and the held-out loss against alpha.

        Parameters
        ----------
        which : {"slopes", "loss"}, optional
            By default both, or the slopes alone without cross-validation. The slopes are drawn
            as they are penalised, which by default is per standard deviation.
        ax : Axes, optional
            Where to draw one of the two; by default the loss, if there is one.

        Returns
        -------
        Figure
            The figure that was drawn on.
        """
        has_loss = self._held_out is not None
        return plot_path(self, self._model.definition, self._estimates, has_loss, which, ax)


def regularization_path(
    model: "GeneralizedOrdinalModel",
    alphas: Any,
    n_alphas: Any,
    alpha_min_ratio: Any,
    cv: Any,
    groups: Any,
    standardize: bool,
    random_state: Any,
    disp: bool,
) -> RegularizationPath:
    """Check the options, and fit the path to all the rows and to any folds."""
    if cv is None and groups is not None:
        raise ValueError("groups are for cross-validation. Pass cv too, such as cv=5.")
    data = model.training_data
    folds = [] if cv is None else read_folds(data, cv, groups, random_state)
    whole = penalized_problem(model.definition, standardize)
    definition = define(data, whole)
    problem = definition.problem("A regularization path")
    if folds and definition.end_categories:
        # Their rows are predicted perfectly at every alpha.
        is_kept = whole.blocks.map(partial(is_informative, definition.end_categories))
        folds = among(folds, np.concatenate(list(is_kept)))
    alphas = None if alphas is None else _read_alphas(alphas)
    n_alphas = whole_number("n_alphas", n_alphas) if alphas is None else len(alphas)
    if n_alphas * problem.spec.layout.size > MAX_PATH_CELLS:
        raise SizeError(
            f"The path would hold {problem.spec.layout.size:,} parameters at {n_alphas:,} values "
            f"of alpha; the limit is {MAX_PATH_CELLS:,} numbers. Use fewer values."
        )
    check_spared(problem)
    # With many columns, the alphas that overfit take nearly all the time.
    is_wide = len(problem.spec.layout.shared) > MANY_COLUMNS
    may_stop = is_wide and alphas is None and alpha_min_ratio is None
    if alphas is None:
        ratio = None if alpha_min_ratio is None else proportion("alpha_min_ratio", alpha_min_ratio)
        alphas = default_alphas(problem, n_alphas, ratio)
    with tqdm(
        total=n_alphas * (1 + len(folds)), desc="path", unit=" fits", disable=not disp
    ) as bar:
        held_out = cross_validate(problem, alphas, folds, bar.update, may_stop) if folds else None
        if held_out is not None:
            alphas = alphas[: len(held_out.mean)]
            bar.total = bar.n + len(alphas)
        rows, converged = [], np.empty(len(alphas), bool)
        for place, step in enumerate(follow_path(problem, alphas)):
            rows.append(sparse.csr_array(step.params[None]))
            converged[place] = step.converged
            bar.update()
    _warn_of_failures(alphas[~converged], "all the rows")
    penalized = copy.copy(model)
    penalized.definition = replace(definition, known_problem=None)
    path = RegularizationPath(penalized, alphas, sparse.vstack(rows, "csr"), converged, held_out)
    if held_out is not None:
        _warn_of_failures(alphas[~held_out.converged], "some fold")
        _warn_of_choice(path, problem.spec, path.best_alpha, "best")
    return path


def _read_alphas(given: Any) -> np.ndarray:
    if not np.iterable(given) or isinstance(given, str):
        raise ValueError(
            f"alphas must be a list of positive numbers, not {given!r}. For so many values of the "
            "path's own choice, pass n_alphas."
        )
    alphas = [non_negative("Each of alphas", alpha, zero=False) for alpha in given]
    if not alphas:
        raise ValueError("alphas is empty. Leave it out to let the path choose its values.")
    return np.unique(alphas)[::-1]


def _warn_of_failures(alphas: np.ndarray, rows: str) -> None:
    if len(alphas):
        warn(
            f"The fit to {rows} did not converge at alpha = "
            f"{listing(alphas.tolist(), 5, '{:.3g}'.format)}. A spared term or a scale term may "
            "have no finite estimate there.",
            ConvergenceWarning,
        )


def _warn_of_choice(path: RegularizationPath, spec: Specification, alpha: float, name: str) -> None:
    """Warn if a chosen model is empty, or if a better one may lie beyond the path's end."""
    alphas, loss, place = path.alphas, path.cv_loss, int((path.alphas == alpha).argmax())
    n_spared = len(spec.penalty.spared(spec.layout.columns))
    if spec.penalty.selects and path.n_selected[place] <= n_spared:
        problem = "selects no penalised column: none predicts held-out rows well enough to keep."
    elif len(alphas) > 1 and place == 0:
        problem = (
            "is at the path's largest alpha. Either the columns do not predict held-out rows, or "
            "the path needs larger alphas."
        )
    elif len(alphas) > 1 and place == len(alphas) - 1:
        if loss[-2] - loss[-1] < _LEVEL * loss[-1] * np.log10(alphas[-2] / alphas[-1]):
            return
        problem = (
            "is at the path's smallest alpha, where the held-out loss is still falling. Pass "
            "smaller alphas, or a smaller alpha_min_ratio."
        )
    else:
        return
    warn(f"The {name} model (alpha = {alpha:.3g}) {problem}", RegularizationWarning)
