# Robust, clustered and survey covariances.

source("common.R")
source("direct.R")

record_covariance <- function(source, model, covariance, cov_type, cov_kwds = NULL, ...) {
  fit <- fit_clm(model)
  # The joint test of the shared slopes brings in the off-diagonal entries.
  shared <- length(fit$alpha) + seq_along(fit$beta)
  figures <- list(
    standard_errors = delta_errors(reporting(fit), covariance),
    wald_statistic = drop(fit$beta %*% solve(covariance[shared, shared], fit$beta))
  )
  options <- Filter(Negate(is.null), list(cov_type = cov_type, cov_kwds = cov_kwds))
  record("Covariances", source, model, modifyList(figures, list(...)), fit = options)
}

record_sandwiches <- function(model, groupings) {
  fit <- fit_clm(model)
  keep <- function(covariance, ...) record_covariance("vcovCL, HC0 and HC1", model, covariance, ...)
  keep(sandwich::vcovCL(fit, type = "HC0", cadjust = FALSE), "HC0")
  keep(sandwich::vcovCL(fit, type = "HC1"), "HC1")
  for (groups in groupings) {
    clustered <- sandwich::vcovCL(fit, DATA[[model$data]][groups], type = "HC0")
    # Two-way clustering subtracts a term, which can leave a negative variance in some
    # direction. ordstat drops such directions, measured against the information.
    root <- t(chol(vcov(fit)))
    parts <- eigen(solve(root, t(solve(root, clustered))), symmetric = TRUE)
    source <- if (length(groups) == 1) "vcovCL, one-way" else "vcovCL, two-way"
    if (min(parts$values) < -1e-8) {
      clustered <- tcrossprod(root %*% parts$vectors %*% diag(sqrt(pmax(parts$values, 0))))
      source <- "vcovCL, two-way, repaired"
    }
    record_covariance(source, model, clustered, "cluster", list(groups = groups))
  }
}

# `design` names the columns of the strata and the sampling units, where there are any.
survey_design <- function(model, design) {
  survey::svydesign(
    ids = reformulate(c(design$psu, "1")[1]), weights = weights_of(model), nest = TRUE,
    strata = if (!is.null(design$strata)) reformulate(design$strata), data = DATA[[model$data]]
  )
}

record_svyolr <- function(model, design) {
  # svyolr differences its gradient for the Hessian, by default in steps of 1e-3.
  size <- length(coef(fit_clm(model)))
  fit <- survey::svyolr(as.formula(model$formula), survey_design(model, design),
    method = c(logit = "logistic", probit = "probit")[[model$link]],
    control = list(reltol = 1e-16, maxit = 10000, ndeps = rep(1e-6, size))
  )
  cuts_first <- c(names(fit$zeta), names(fit$coefficients))
  estimates <- c(fit$coefficients, setNames(fit$zeta, sprintf("cut[%s]", names(fit$zeta))))
  covariance <- vcov(fit)[cuts_first, cuts_first]
  record_covariance("svyolr", model, covariance, "survey", design, estimates = estimates)
}

# Neither peer takes freed or scale terms. The covariance is that of the total of the rows'
# influences, and a clustered one is that of a survey with a single stratum.
record_direct <- function(model, design, cov_type = "survey", cov_kwds = design) {
  fit <- fit_clm(model)
  direct <- fit_direct(model, fit)
  scores <- jacobian_of(loglik_function(model, fit), direct$point, direct$covariance)
  influences <- (scores / weights_of(model)) %*% direct$covariance
  covariance <- unname(vcov(survey::svytotal(influences, survey_design(model, design))))
  record_covariance("direct, freed and scale", model, covariance, cov_type, cov_kwds)
}

for (link in c("logit", "probit", "cloglog")) {
  record_sandwiches(model_of("wine", link), list("judge"))
  record_sandwiches(model_of("soup", link), list("RESP"))
  record_sandwiches(model_of("anes96", link), list("popul", c("popul", "age")))
}

for (link in c("logit", "probit")) {
  weighted <- model_of("anes96", link, sampling_weights = "weight")
  partial <- c(weighted, free_features = FREED[["anes96"]], scale = SCALE[["anes96"]])
  stratified <- list(strata = "stratum", psu = "unit")
  for (design in list(NULL, stratified["strata"], stratified["psu"], stratified)) {
    record_svyolr(weighted, design)
  }
  record_direct(partial, stratified)
  record_direct(partial, list(psu = "popul"), "cluster", list(groups = "popul"))
  record_direct(
    model_of("soup", link, free_features = FREED[["soup"]], scale = SCALE[["soup"]]),
    list(psu = "RESP"), "cluster", list(groups = "RESP")
  )
}
store("covariances", c("ordinal", "sandwich", "survey", "numDeriv"))
