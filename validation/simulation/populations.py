"""Random samples from ordinal models whose parameters are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

CUTS = np.array([-1.0, 0.3, 1.5])
SHARED_SLOPE = 0.7
UNEQUAL_SLOPES = (0.8, 0.5, 0.1)
QUANTILES = {
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda u: np.log(-np.log1p(-u)),
    "loglog": lambda u: -np.log(-np.log(u)),
    "cauchit": lambda u: np.tan(np.pi * (u - 0.5)),
}
# The chance that a row of each level is sampled, which biases a fit without weights.
INCLUSION = np.array([0.4, 0.6, 0.8, 1.0])


@dataclass(frozen=True)
class Population:
    """Four levels of `y`, from a normal `x`, a binary `z` and a binary scale column `s`.

    `grade` is an ordered predictor with no effect. Each column, and the latent error, gets
    40% of its variance from the groupings in `clustered_by`. The error passes through a Gaussian
    copula, so every row follows the model exactly, however the rows depend on each other.
    """

    link: str = "logit"
    z_slopes: tuple[float, ...] = (0.5, 0.5, 0.5)
    log_scale: float = 0.0
    clustered_by: tuple[str, ...] = ()
    is_weighted: bool = False
    n_rows: int = 2_000
    n_groups: int = 200
    n_grades: int = 5

    @property
    def truth(self) -> pd.Series:
        """The parameters of the model that frees `z`, by ordstat's names."""
        values = {"x": SHARED_SLOPE, "scale[s]": self.log_scale}
        for k, (slope, cut) in enumerate(zip(self.z_slopes, CUTS, strict=True)):
            values |= {f"z[{k}|{k + 1}]": slope, f"cut[{k}|{k + 1}]": cut}
        return pd.Series(values)

    def draw(self, random: np.random.Generator) -> pd.DataFrame:
        """Return one sample."""
        groups = {
            way: random.integers(self.n_groups, size=self.n_rows) for way in self.clustered_by
        }

        def normal() -> np.ndarray:
            own = random.standard_normal(self.n_rows)
            if not groups:
                return own
            common = sum(random.standard_normal(self.n_groups)[codes] for codes in groups.values())
            return np.sqrt(0.6) * own + np.sqrt(0.4 / len(groups)) * common

        x, z, s = normal(), 1.0 * (normal() > 0), 1.0 * (normal() > 0)
        grade = (self.n_grades * special.ndtr(normal())).astype(int)
        error = QUANTILES[self.link](special.ndtr(normal())) * np.exp(self.log_scale * s)
        y = ((SHARED_SLOPE * x + error)[:, None] + np.outer(z, self.z_slopes) > CUTS).sum(axis=1)
        sample = pd.DataFrame({"y": y, "x": x, "z": z, "s": s, "grade": grade, **groups})
        if self.is_weighted:
            sample = sample.assign(weight=1 / INCLUSION[y])[random.random(len(y)) < INCLUSION[y]]
        return sample
