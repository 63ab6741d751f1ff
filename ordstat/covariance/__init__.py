"""The covariance of the estimates: a class for each estimator, with its degrees of freedom."""
