"""The linear model and its results, as statsmodels users see them."""
