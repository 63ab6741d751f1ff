"""The neural ordinal model."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ordstat.data.levels import Levels
from ordstat.data.reading import ReadOptions, caller_namespace, read_arrays, read_formula
from ordstat.data.training import TrainingData
from ordstat.distribution import statistics
from ordstat.estimation.matrix_free import MANY_COLUMNS
from ordstat.exceptions import ConvergenceWarning, SizeError, warn
from ordstat.io.disclosure import refuse_disclosure
from ordstat.io.storable import Storable
from ordstat.linalg.columns import SplitMatrix
from ordstat.neural.heads import HEADS
from ordstat.neural.inputs import DistinctRows, Scaling
from ordstat.neural.network import ACTIVATIONS, Architecture
from ordstat.neural.results import NeuralOrdinalResults, TrainingLog
from ordstat.neural.training import Schedule, default_batch_size, train
from ordstat.options import choose, flag, listing, non_negative, reject_unknown, whole_number

MAX_LEVELS = 1_000
MAX_PARAMETERS = 20_000_000
MAX_BATCH_CELLS = 200_000_000


class NeuralOrdinalModel(Storable):
    r"""A multilayer network for an ordered outcome.

    Use it to predict where effects are curved or interact. It has no coefficients or standard
    errors. Inputs are standardised, so their units do not matter.

    Parameters
    ----------
    endog : array_like
        The labels.
    exog : array_like or DataFrame, optional
        The predictors. Text and categorical columns become dummies.
    class_order : list or str, optional
        The labels, lowest first. Not needed for numbers or an ordered Categorical.
    head : {"coral", "cheng", "corn"}, default "coral"
        "coral" learns one score and a bias per cut, "cheng" an independent output per cut,
        and "corn" the probability of passing each cut once it is reached.
    hidden : int or sequence of int, default 32
        The number of units in each hidden layer. ``()`` gives a linear model.
    activation : {"tanh", "relu"}, default "tanh"
        The hidden layers' activation.
    alpha : float, default 1
        The strength of the penalty.
    freq_weights : array_like, optional
        How many observations each row stands for. The fit is that of the repeated rows.
    sampling_weights : array_like, optional
        The relative importance of each row. Their scale does not matter.
    missing : {"raise", "drop"}, default "raise"
        What to do with rows that have a missing value.
    **unknown : dict
        Refused, with the nearest valid name.

    Attributes
    ----------
    training_data : TrainingData
        The clean rows, and what describes them.

    See Also
    --------
    GeneralizedOrdinalModel : The linear model, with coefficients and tests.

    Notes
    -----
    The network gives row :math:`i` a logit :math:`a_{ik}` for each cut :math:`k`, and minimises

    .. math::

        \sum_i w_i \sum_k m_{ik} \log(1 + e^{-s_{ik} a_{ik}})
        + \frac{\alpha}{2} \lVert W \rVert^2,

    where :math:`s_{ik}` is 1 if :math:`y_i > k` and -1 otherwise, :math:`w_i` is the row's weight,
    and :math:`W` holds the layers' weights but not their biases. With :math:`\sigma` the logistic
    function:

    - "cheng" has :math:`m_{ik} = 1` and :math:`P(y_i > k) = \sigma(a_{ik})`.
    - "coral" is the same with :math:`a_{ik} = f(x_i) + b_k`, so that the cuts never cross.
    - "corn" has :math:`m_{ik} = 1` only where :math:`y_i \ge k`, and
      :math:`P(y_i > k) = \prod_{j \le k} \sigma(a_{ij})`.

    References
    ----------
    Cheng, J., Wang, Z. and Pollastri, G. (2008). A neural network approach to ordinal regression.
    *IEEE International Joint Conference on Neural Networks*.

    Cao, W., Mirjalili, V. and Raschka, S. (2020). Rank consistent ordinal regression for neural
    networks with application to age estimation. *Pattern Recognition Letters*, 140.

    Shi, X., Cao, W. and Raschka, S. (2023). Deep neural networks for rank-consistent ordinal
    regression based on conditional probabilities. *Pattern Analysis and Applications*, 26.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 300)
    >>> y = np.where(abs(x) < 1, "near", np.where(abs(x) < 2, "mid", "far"))
    >>> results = NeuralOrdinalModel(y, x, class_order="near, mid, far").fit(random_state=0)
    >>> results.predict([-2.5, 0, 1.5], which="label").tolist()
    ['far', 'near', 'mid']
    """

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        *,
        class_order: Any = None,
        head: str = "coral",
        hidden: int | Sequence[int] = 32,
        activation: str = "tanh",
        alpha: float = 1.0,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        missing: str = "raise",
        **unknown: Any,
    ) -> None:
        reject_unknown(unknown, NeuralOrdinalModel)
        self._head = choose("head", head, HEADS)
        self._activation = choose("activation", activation, ACTIVATIONS)
        self._alpha = non_negative("alpha", alpha)
        widths: Any = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
        self._hidden = tuple(whole_number("Each width in hidden", width) for width in widths)
        if not isinstance(endog, TrainingData):
            read_options = _read_options(missing, class_order, freq_weights, sampling_weights)
            endog = read_arrays(endog, exog, read_options)
        self.training_data: TrainingData = endog
        _refuse_unsuitable(endog)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        class_order: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        missing: str = "drop",
        eval_env: int | Mapping[str, Any] = 0,
        **options: Any,
    ) -> Self:
        """Make the model from a formula.

        Parameters
        ----------
        formula : str
            Such as ``"rating ~ age + region"``. The network finds interactions by itself.
        data : DataFrame
            From pandas or polars, or a mapping of columns.
        subset : array_like, optional
            A boolean mask, or the index labels of the rows to use.
        class_order : list or str, optional
            The labels, lowest first.
        freq_weights, sampling_weights : str or array_like, optional
            A column's name, or its values.
        missing : {"drop", "raise"}, default "drop"
            What to do with rows that have a missing value.
        eval_env : int or mapping, default 0
            Where the formula's functions are found: frames above the caller, or a namespace.
        **options : dict
            The constructor's other options.

        Returns
        -------
        NeuralOrdinalModel
            The model, ready to be fitted.

        Examples
        --------
        >>> data = {"x": np.arange(90.0), "zone": np.repeat(["low", "high", "low"], 30)}
        >>> model = NeuralOrdinalModel.from_formula("zone ~ x", data, class_order="low, high")
        >>> model.fit(random_state=0).predict({"x": [10, 45, 80]}, which="label").tolist()
        ['low', 'high', 'low']
        """
        read_options = _read_options(missing, class_order, freq_weights, sampling_weights)
        training = read_formula(formula, data, read_options, caller_namespace(eval_env), subset)
        return cls(training, **options)

    # The options are read-only, because results predict by them.
    head = property(lambda self: self._head, doc="The head's name.")
    hidden = property(lambda self: self._hidden, doc="The width of each hidden layer.")
    activation = property(lambda self: self._activation, doc="The activation's name.")
    alpha = property(lambda self: self._alpha, doc="The penalty's strength.")

    formula = property(lambda self: self.training_data.formula, doc="The formula, if any.")
    nobs = property(lambda self: self.training_data.nobs, doc="The rows, by frequency weight.")
    endog_names = property(lambda self: self.training_data.response_name, doc="The outcome's name.")

    @property
    def exog_names(self) -> list[str]:
        """The names of the input columns."""
        return list(self.training_data.design.names)

    @property
    def levels(self) -> Levels:
        """The levels: ``labels``, lowest first, their ``ordering`` and their ``counts``."""
        assert self.training_data.levels is not None
        return self.training_data.levels

    def fit(
        self,
        *,
        random_state: Any = None,
        maxiter: int = 300,
        tol: float = 1e-3,
        learning_rate: float = 0.03,
        batch_size: int | None = None,
        early_stopping: bool = True,
        folds: int = 5,
        patience: int = 10,
        disp: bool = False,
        **unknown: Any,
    ) -> NeuralOrdinalResults:
        """Train with mini-batch Adam.

        Parameters
        ----------
        random_state : int, Generator or RandomState, optional
            The same seed gives the same fit. The results record the seed that was used.
        maxiter : int, default 300
            The most epochs. An epoch is a pass over the rows, or on small data as many
            passes as make 20 steps.
        tol : float, default 0.001
            The relative fall in the monitored loss that counts as progress.
        learning_rate : float, default 0.03
            It is halved after every third epoch in a row without progress.
        batch_size : int, optional
            The default is a hundredth of the distinct rows, kept between 128 and 512. For
            wide sparse input it is a twentieth, up to 8,192.
        early_stopping : bool, default True
            True trains `folds` networks, each with one fold held out, keeps the epoch with
            the least held-out loss, and averages the networks' logits. False trains one
            network on every row, and monitors the objective.
        folds : int, default 5
            The number of folds, and so of networks.
        patience : int, default 10
            Training stops after this many epochs in a row without progress.
        disp : bool, default False
            Show progress.
        **unknown : dict
            Refused, with the nearest valid name.

        Returns
        -------
        NeuralOrdinalResults
            The trained network.

        References
        ----------
        Kingma, D. P. and Ba, J. (2015). Adam: a method for stochastic optimization.
        *International Conference on Learning Representations*.
        """
        reject_unknown(unknown, self.fit)
        seed = _seed(random_state)
        distinct = DistinctRows.of(self.training_data.require_rows("Fitting"))
        is_sparse = isinstance(distinct.exog, SplitMatrix)
        if batch_size is None:
            batch_size = default_batch_size(len(distinct.codes), is_sparse)
        schedule = Schedule(
            maxiter=whole_number("maxiter", maxiter),
            tol=non_negative("tol", tol),
            learning_rate=non_negative("learning_rate", learning_rate, zero=False),
            batch_size=min(whole_number("batch_size", batch_size), len(distinct.codes)),
            patience=whole_number("patience", patience),
            folds=whole_number("folds", folds, 2) if flag("early_stopping", early_stopping) else 1,
        )
        head, n_cuts = HEADS[self.head], len(self.levels.fitted) - 1
        scaling = Scaling.learn(distinct.exog, distinct.weights)
        widths = [len(scaling.columns), *self.hidden, 1 if head.shares_score else n_cuts]
        architecture = Architecture(widths, n_cuts, self.activation)
        _refuse_too_large(architecture, schedule, is_sparse)

        inputs, rng = scaling.apply(distinct.exog), np.random.default_rng(seed)
        ensemble, losses, warning = train(
            architecture, head, inputs, distinct, self.alpha, schedule, rng, flag("disp", disp)
        )
        if warning:
            warn(warning, ConvergenceWarning)
        logits = ensemble.logits(inputs)
        errors = np.abs(statistics.quantile(head.probabilities(logits).T, 0.5) - distinct.codes)
        log = TrainingLog(
            random_state=seed,
            losses=losses,
            converged=not warning,
            crossing_rate=float(np.average(head.crosses(logits), weights=distinct.weights)),
            rank_error=float(np.average(errors, weights=distinct.weights)),
        )
        return NeuralOrdinalResults(self, scaling, ensemble, log)

    def remove_data(self) -> None:
        """Drop every training row. The model keeps its names, but cannot be fitted.

        Raises
        ------
        StorageError
            If what remains would tell about an individual. Nothing is then removed.
        """
        is_wide = len(self.training_data.design.names) > MANY_COLUMNS
        refuse_disclosure(self.training_data, is_wide=is_wide)
        self.training_data = self.training_data.without_rows()


def _read_options(
    missing: str, class_order: Any, freq_weights: Any, sampling_weights: Any
) -> ReadOptions:
    weights = {"freq_weights": freq_weights, "sampling_weights": sampling_weights}
    return ReadOptions(missing, class_order, extras=weights, takes_wide=True)


def _seed(random_state: Any) -> int:
    """Reduce any source of randomness to a seed, which the results can record."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return whole_number("random_state", random_state, 0)


def _refuse_unsuitable(training: TrainingData) -> None:
    assert training.levels is not None
    if len(training.levels.fitted) > MAX_LEVELS:
        raise SizeError(
            f"{training.response_name!r} has {len(training.levels.fitted):,} levels, and the "
            f"network takes at most {MAX_LEVELS:,}. Group them, or use GeneralizedOrdinalModel."
        )
    monotone = [name for name, factor in training.design.coded_factors.items() if factor.monotone]
    if monotone:
        raise ValueError(
            f"A network cannot keep the effect of {listing(monotone)} monotone. Leave out mo(), "
            "or use GeneralizedOrdinalModel."
        )


def _refuse_too_large(architecture: Architecture, schedule: Schedule, is_sparse: bool) -> None:
    shape = f"{schedule.folds:,} network(s) with layers of {listing(architecture.widths)} units"
    n_parameters = schedule.folds * architecture.n_parameters
    if n_parameters > MAX_PARAMETERS:
        raise SizeError(
            f"{shape} have {n_parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. Use "
            "smaller hidden layers, fewer columns or fewer folds."
        )
    n_units = architecture.n_units - (architecture.widths[0] if is_sparse else 0)
    n_cells = schedule.folds * n_units * schedule.batch_size
    if n_cells > MAX_BATCH_CELLS:
        raise SizeError(
            f"{shape} hold {n_cells:,} values for a batch of {schedule.batch_size:,} rows, and "
            f"the limit is {MAX_BATCH_CELLS:,}. Lower batch_size."
        )
