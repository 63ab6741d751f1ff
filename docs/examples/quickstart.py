"""The README's example, and then the full report."""

import statsmodels.api as sm

from ordstat.formula.api import ordinal

anes = sm.datasets.anes96.load_pandas().data
model = ordinal("PID ~ selfLR + educ + income", anes, free_features=["selfLR"])
result = model.fit(method="adam")

print(result.effective_coefficients.round(2))
test = result.free_feature_test()
print(f"Equal slopes of selfLR: chi2({test.df}) = {test.statistic:.0f}, p = {test.pvalue:.0e}")
print(result.summary())
