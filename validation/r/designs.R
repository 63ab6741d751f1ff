# Fits to a survey design, for its covariances and its tests.

library(survey)

# `design` names the columns of the strata and the sampling units, where there are any. The
# weights get a mean of 1, because svyolr rescales its deviance so, but not its Hessian.
survey_design <- function(model, design) {
  svydesign(
    ids = reformulate(c(design$psu, "1")[1]), nest = TRUE,
    weights = weights_of(model) / mean(weights_of(model)),
    strata = if (!is.null(design$strata)) reformulate(design$strata), data = DATA[[model$data]]
  )
}

fit_svyolr <- function(model, design) {
  # svyolr differences its gradient for the Hessian, by default in steps of 1e-3.
  size <- length(coef(fit_clm(model)))
  do.call("svyolr", list(
    formula = as.formula(model$formula), design = survey_design(model, design),
    method = c(logit = "logistic", probit = "probit")[[model$link]],
    control = list(reltol = 1e-16, maxit = 10000, ndeps = rep(1e-6, size))
  ))
}

# No peer takes freed or scale terms. The sandwich is the covariance of the total of the rows'
# influences, and a clustered one is that of a survey with a single stratum.
fit_direct_survey <- function(model, design) {
  fit <- fit_clm(model)
  direct <- fit_direct(model, fit)
  scores <- jacobian_of(loglik_function(model, fit), direct$point, direct$covariance)
  influences <- scores %*% direct$covariance
  sampled <- survey_design(model, design)
  c(direct, list(sandwich = unname(vcov(svytotal(influences / weights(sampled), sampled)))))
}
