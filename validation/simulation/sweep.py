"""Fit seeded random small problems with the exact solver and Adam, and check every optimum.

Run ``python -m validation.simulation.sweep [problems] [first seed]``. Each problem is
also fitted with random patterns and constraints, and a likelihood with bias reduction too.
"""

import sys
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import linalg

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import CollinearityWarning, SeparationError
from validation.simulation.sweep_reference import LOG_TAILS, MARGINS, UNORDERED, Case


def draw(seed):
    """Draw a problem with skewed, heavy-tailed and dummy columns, in awkward units."""
    random = np.random.default_rng(seed)
    n, p, n_levels = random.choice([20, 40, 80, 150]), random.integers(1, 5), random.integers(2, 6)
    kinds = [
        lambda: random.normal(size=n),
        lambda: random.lognormal(size=n),
        lambda: random.standard_t(2, size=n),
        lambda: random.permutation(np.arange(n) < random.choice([0.1, 0.5]) * n).astype(float),
    ]
    x = np.column_stack([kinds[kind]() for kind in random.integers(4, size=p)])
    latent = x @ random.normal(size=p) * random.choice([0.3, 1, 3]) + random.logistic(size=n)
    shares = np.cumsum(random.dirichlet(np.full(n_levels, 3.0)))[:-1]
    y = np.unique(np.searchsorted(np.quantile(latent, shares), latent), return_inverse=True)[1]
    if random.random() < 0.1:
        x[0, 0] = random.choice([-1, 1]) * random.choice([30, 300])
    loss = random.choice(
        ["cumulative_link", "all_threshold", "immediate_threshold"], p=[0.6, 0.2, 0.2]
    )
    is_likelihood = loss == "cumulative_link"
    weights = [np.ones(n), random.integers(1, 5, n).astype(float), random.lognormal(size=n)]
    is_awkward = random.random(p) < 0.5
    case = Case(
        x,
        y,
        weights=weights[random.integers(3)],
        offset=random.normal(size=n) * (random.random() < 0.2),
        origins=is_awkward * random.choice([0, 2e3, 1e6], p),
        units=10.0 ** (is_awkward * random.integers(-8, 9, p)),
        freed=np.flatnonzero(random.random(p) < random.choice([0, 0.5])).tolist(),
        link=random.choice(list(LOG_TAILS)) if is_likelihood else "logit",
        loss=loss,
        margin="logistic" if is_likelihood else random.choice(list(MARGINS)),
        alpha=random.choice(
            [0.0, 0.1, 1.0], p=[0.8, 0.1, 0.1] if is_likelihood else [0.2, 0.3, 0.5]
        ),
        allow_crossing=bool(random.random() < 0.6),
    )
    if is_likelihood and seed % 4 == 3:
        loss = UNORDERED[seed // 4 % 3]
        link = "logit" if loss == "adjacent_category" else case.link
        return replace(case, loss=loss, link=link, allow_crossing=True)
    return case


def with_equalities(case, seed):
    """Add patterns, and constraints that some parameters with ordered cut points meet."""
    random, size = np.random.default_rng([seed, 1]), case.design.shape[2]
    shapes = np.arange(case.n_cuts), np.eye(case.n_cuts)[-1], random.normal(size=case.n_cuts)
    patterns = {j: shapes[random.integers(3)] for j in case.freed if random.random() < 0.6}
    case = replace(case, patterns=patterns if case.n_cuts > 2 else {})
    ties = np.zeros((random.integers(3), size))
    for row in ties:
        named = random.choice(size, min(random.integers(1, 4), size), replace=False)
        row[named] = random.choice([1, -1, 0.5], len(named))
    slopes = random.normal(size=case.x.shape[1]) / np.abs(case.x).max(axis=0)
    allowed = np.append(slopes[case.owners], np.linspace(-1, 2, case.n_cuts))
    if case.margin == "hinge" or random.random() < 0.3:  # no constants, so only among the slopes
        ties[:, -case.n_cuts :], allowed = 0, 0 * allowed
    if ties[:, -case.n_cuts :].any():
        # On columns a million from zero, such rows differ only in their last few digits.
        case = replace(case, origins=case.origins.clip(0, 2e3))
    tied = replace(case, ties=ties, tied_values=ties @ allowed)
    rows = tied.equalities[0]
    return tied if len(ties) and np.linalg.matrix_rank(rows) == len(rows) < size else case


def fit(case, method):
    """Return the results, or None if ordstat reports separation or an infinite slope."""
    options = ("link", "loss", "margin", "alpha", "allow_crossing", "bias_reduction")
    model = GeneralizedOrdinalModel(
        case.y,
        (case.x + case.origins) * case.units,
        free_features={j: case.patterns.get(j, "free") for j in case.freed},
        constraints=None if case.ties is None else case.raw_ties(),
        freq_weights=case.weights,
        offset=case.offset if case.offset.any() else None,
        **{name: getattr(case, name) for name in options},
    )
    try:
        results = model.fit(method=method)
    except SeparationError:
        return None
    return results if np.isfinite(results.params).all() else None


def check(seed):
    """Return an outcome for each method. One that starts with "FAULT" is a wrong answer."""
    return _check(draw(seed), seed)


def check_options(seed):
    """Do the same with patterns and constraints, and with bias reduction."""
    plain = draw(seed)
    case = with_equalities(plain, seed)
    outcomes = {}
    if len(case.equalities[1]):
        outcomes = {f"{method}, constrained": each for method, each in _check(case, seed).items()}
    if case.loss in ("cumulative_link", *UNORDERED):
        reduced = replace(
            case if seed % 2 else plain, alpha=0.0, allow_crossing=False, bias_reduction=True
        )
        outcomes["bias reduction"] = _judge_bias_reduction(reduced)
    return outcomes


def _judge_bias_reduction(case):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", CollinearityWarning)
        try:
            result = fit(case, None)
        except CollinearityWarning:
            return "collinear"
        if result is None or not result.converged:
            return "FAULT: not finite" if result is None else "not converged"
        params = case.parameters(result)
        if _breaks_constraint(case, params):
            return "FAULT: broken constraint"
        if (case.constraints @ params < 1e-3).any():
            return "cuts meet"
        return "solution" if case.adjusted_score(params) < 1e-3 else "FAULT: not a solution"


def _breaks_constraint(case, params):
    rows, values = case.equalities
    return (case.constraints @ params < -1e-6).any() or (
        np.abs(rows @ params - values) > 1e-6
    ).any()


def _check(case, seed):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", CollinearityWarning)
        try:
            results = {"exact": fit(case, None), "adam": fit(case, "adam")}
        except CollinearityWarning:
            return {"exact": "collinear", "adam": "collinear"}
        if case.is_separated():
            return {m: "FAULT: missed separation" if r else "separated" for m, r in results.items()}
        if not any(results.values()) and _is_undetermined(case):
            return dict.fromkeys(results, "separated")
        if None in results.values():
            return dict.fromkeys(results, "FAULT: false separation")
        least = _least(case, case.parameters(results["exact"]), seed)
        return {method: _judge(case, result, least, method) for method, result in results.items()}


def _is_undetermined(case):
    """Tell whether some direction that the equalities allow moves no predictor in any loss."""
    if not len(case.equalities[1]) or case.loss == "adjacent_category":
        return False
    moves = case.design[case.signs != 0] @ linalg.null_space(case.equalities[0])
    return np.linalg.matrix_rank(moves) < moves.shape[1]


def _least(case, params, seed):
    if case.margin == "hinge":
        return case.hinge_lower_bound(params)
    starts = [params]
    if case.link == "cauchit":  # it can have several optima
        random, cuts = np.random.default_rng(seed), np.linspace(-2, 2, case.n_cuts)
        for spread in (0.3, 1, 3, 10):
            slopes = random.normal(0, spread, case.x.shape[1])
            starts.append(np.append(slopes[case.owners], cuts * spread + case.x.mean(0) @ slopes))
    return min(case.least_near(start) for start in starts)


def _judge(case, result, least, method):
    params = case.parameters(result)
    # Equalities and a binding inequality can together fix a parameter, which then has no error.
    has_errors = case.margin == "logistic" and not (
        case.ties is not None and result.estimates.binds
    )
    n_free = (np.abs(linalg.null_space(case.equalities[0])).max(axis=1) > 1e-9).sum()
    if not np.isfinite(params).all() or (has_errors and np.isfinite(result.bse).sum() < n_free):
        return "FAULT: not finite"
    if not result.converged:
        return "not converged"
    value = case.objective(params)
    # An origin of 1e6 leaves the reported cut points about eight digits.
    if abs(value - result.objective) > 1e-6 * (1 + value):
        return "FAULT: wrong objective"
    if _breaks_constraint(case, params):
        return "FAULT: broken constraint"
    allowed = 1e-6 * (1 + value)
    if method == "adam":  # 0.01 standard errors, or 1e-4 of the hinge's objective
        allowed += 1e-4 * value if case.margin == "hinge" else 0.01**2 / 2
    return "FAULT: not the optimum" if value > least + allowed else "optimum"


def main(n_problems=2000, first=0):
    counts = Counter()
    for seed in range(first, first + n_problems):
        for method, outcome in (check(seed) | check_options(seed)).items():
            counts[method, outcome] += 1
            if outcome.startswith(("FAULT", "not")):
                print(f"seed {seed}, {method}: {outcome}")
    print("| method | outcome | problems |\n|---|---|---|")
    for (method, outcome), count in sorted(counts.items()):
        print(f"| {method} | {outcome} | {count:,} |")
    return any(outcome.startswith("FAULT") for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
