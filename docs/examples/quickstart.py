"""The README's example, and then the full report."""

import statsmodels.api as sm

from ordstat.formula.api import ordinal

anes = sm.datasets.anes96.load_pandas().data
formula = "PID ~ selfLR + age + educ + income + logpopul"
result = ordinal(formula, anes, free_features=["selfLR"]).fit(method="adam")

print(f"log-likelihood {result.llf:.3f}, crossing rate {result.crossing_rate}")
print(result.effective_coefficients.round(2))
print(f"Brant test: p = {result.brant_test().pvalue:.0e}")
print(result.summary())
