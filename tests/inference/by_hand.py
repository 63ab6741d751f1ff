"""Tests of equal slopes in the ordered logit, written out from their definitions."""

import numpy as np
import pandas as pd
from scipy import special, stats

from ordstat import GeneralizedOrdinalModel
from tests.simulated import jacobian


def quadratic(estimate, covariance):
    return estimate @ np.linalg.solve(covariance, estimate)


def pvalue(statistic, df, n_clusters=None):
    """From chi-square, or with clusters from Hotelling's distribution."""
    if n_clusters is None:
        return stats.chi2.sf(statistic, df)
    return stats.f.sf(statistic * (n_clusters - df) / (df * (n_clusters - 1)), df, n_clusters - df)


def differences(names, columns):
    """The rows that compare each column's slopes at consecutive cuts."""
    identity, names = np.eye(len(names)), pd.Index(names)
    return np.vstack([np.diff(identity[names.str.startswith(f"{c}[")], axis=0) for c in columns])


def wald_test(result, columns):
    """Return the statistic and its degrees of freedom."""
    rows = differences(result.params.index, columns)
    return quadratic(rows @ result.params, rows @ result.cov_params().to_numpy() @ rows.T), len(
        rows
    )


def score_test(y, exog, columns, freed=(), groups=None):
    """Return the statistic for freeing `columns` beside `freed`, and its degrees of freedom."""
    null = GeneralizedOrdinalModel(y, exog, free_features=list(freed)).fit()
    slopes, cuts = null.effective_coefficients, null.thresholds.index
    # Each parameter of the wider model, with its value and what it adds to each cut's predictor.
    terms, at_cut = {}, dict(zip(cuts, np.eye(len(cuts)), strict=True))
    for name, x in exog.items():
        if name in (*columns, *freed):
            terms |= {f"{name}[{k}]": (slopes.at[k, name], -np.outer(x, at_cut[k])) for k in cuts}
        else:
            terms[name] = slopes[name].iloc[0], -np.outer(x, np.ones(len(cuts)))
    terms |= {k: (null.thresholds[k], np.tile(at_cut[k], (len(y), 1))) for k in cuts}
    params, design = map(np.array, zip(*terms.values(), strict=True))

    def probabilities(params):
        return np.diff(special.expit(np.tensordot(params, design, 1)), prepend=0, append=1)

    p, gradients = probabilities(params), jacobian(probabilities, params)
    inverse = np.linalg.inv(np.einsum("ikp,ikq,ik->pq", gradients, gradients, 1 / p))
    rows = differences(list(terms), columns)
    steps = (gradients / p[..., None])[np.arange(len(y)), y] @ inverse @ rows.T
    covariance = rows @ inverse @ rows.T
    if groups is not None:
        totals = pd.DataFrame(steps).groupby(np.asarray(groups)).sum()
        covariance = len(totals) * totals.cov()
    return quadratic(steps.sum(axis=0), covariance), len(rows)
