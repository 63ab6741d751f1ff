"""Random samples from ordinal models whose parameters and margins are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

SLOPE = 0.7
N_GRADES = 4
ERRORS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}


def level_probabilities(
    t: np.ndarray, link: str = "logit", loss: str = "cumulative_link"
) -> np.ndarray:
    """Turn cut predictors, on the last axis, into the levels' probabilities."""
    if loss == "adjacent_category":
        against_lowest = np.concatenate([0 * t[..., :1], -t.cumsum(axis=-1)], axis=-1)
        return special.softmax(against_lowest, axis=-1)
    cdf = ERRORS[link].cdf(t)
    if loss == "continuation_ratio":
        cdf = 1 - np.cumprod(1 - cdf, axis=-1)
    elif loss == "backward_continuation_ratio":
        cdf = np.cumprod(cdf[..., ::-1], axis=-1)[..., ::-1]
    return np.diff(cdf, prepend=0, append=1)


@dataclass(frozen=True)
class Population:
    """An outcome `y` that depends on a normal `x` and a binary `z`, with a binary scale column `s`.

    The other columns have no effect: `arm`, which is given to half of the clusters, an ordered
    `grade`, and the normal `noise0`, `noise1` and so on. Every column but `z`, and the latent
    error, gets `cluster_share` of its variance from the clusters. The error passes through a
    Gaussian copula, so every row follows the model exactly, however the rows depend.

    Attributes
    ----------
    z_slopes : float or tuple
        One slope, or one for each cut.
    size_ratio : float
        The largest cluster's rows over the smallest's. Sizes run geometrically between them.
    is_two_way : bool
        Whether a second grouping, `district`, crosses `cluster`.
    weights : {None, "frequency", "sampling"}
        With frequencies, `x` is rounded and equal rows are merged. With sampling weights, a row's
        chance of being kept rises from 0.4 to 1 with its level, which biases an unweighted fit.
    """

    n_rows: int
    cuts: tuple[float, ...] = (-1.0, 0.3, 1.5)
    link: str = "logit"
    loss: str = "cumulative_link"
    z_slopes: float | tuple[float, ...] = 0.5
    log_scale: float = 0.0
    n_noise: int = 0
    n_clusters: int = 0
    cluster_share: float = 0.4
    size_ratio: float = 1.0
    is_two_way: bool = False
    weights: str | None = None

    @property
    def noise(self) -> list[str]:
        """The names of the normal columns without effect."""
        return [f"noise{j}" for j in range(self.n_noise)]

    @property
    def truth(self) -> pd.Series:
        """The parameters by ordstat's names, with `z` both freed and, if it can be, shared."""
        values = {"x": SLOPE, "scale[s]": self.log_scale} | dict.fromkeys(["arm", *self.noise], 0)
        for k, (slope, cut) in enumerate(np.broadcast(self.z_slopes, self.cuts)):
            values |= {f"z[{k}|{k + 1}]": slope, f"cut[{k}|{k + 1}]": cut}
        return pd.Series(values | ({} if np.ndim(self.z_slopes) else {"z": self.z_slopes}))

    def probabilities(self, rows: pd.DataFrame | dict) -> np.ndarray:
        """Return each row's true probability of each level."""
        x, z, s = (np.asarray(rows[name])[:, None] for name in "xzs")
        t = (self.cuts - SLOPE * x - z * self.z_slopes) / np.exp(self.log_scale * s)
        return level_probabilities(t, self.link, self.loss)

    def draw(self, random: np.random.Generator) -> pd.DataFrame:
        """Return one sample. Pairs of clusters make a `stratum`, which has no effect."""
        groups = self._groups(random)

        def normal() -> np.ndarray:
            own = random.standard_normal(self.n_rows)
            if not groups:
                return own
            common = sum(random.standard_normal(self.n_clusters)[each] for each in groups.values())
            share = self.cluster_share
            return np.sqrt(1 - share) * own + np.sqrt(share / len(groups)) * common

        unit = groups.get("cluster", np.arange(self.n_rows))
        columns = {
            "x": normal().round() if self.weights == "frequency" else normal(),
            "z": 1.0 * random.integers(2, size=self.n_rows),
            "s": 1.0 * (normal() > 0) * bool(self.log_scale),
            "arm": 1.0 * (random.permutation(unit.max() + 1) % 2)[unit],
            "grade": (N_GRADES * special.ndtr(normal())).astype(int),
            **{name: normal() for name in self.noise},
            **groups,
            **({"stratum": unit // 2} if groups else {}),
        }
        cumulative = self.probabilities(columns).cumsum(axis=1)[:, :-1]
        y = (special.ndtr(normal())[:, None] > cumulative).sum(axis=1)
        sample = pd.DataFrame({"y": y, **columns})
        if self.weights == "frequency":
            return sample.value_counts(sort=False).reset_index(name="weight")
        if self.weights == "sampling":
            inclusion = np.linspace(0.4, 1, len(self.cuts) + 1)[y]
            return sample.assign(weight=1 / inclusion)[random.random(len(y)) < inclusion]
        return sample

    def _groups(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        if not self.n_clusters:
            return {}
        ends = np.cumsum(np.geomspace(1, self.size_ratio, self.n_clusters))
        cluster = np.searchsorted(ends / ends[-1], (np.arange(self.n_rows) + 0.5) / self.n_rows)
        groups = {"cluster": cluster}
        return groups | ({"district": random.permutation(cluster)} if self.is_two_way else {})
