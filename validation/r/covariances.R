# Robust, clustered, jackknife and survey covariances.

source("common.R")
source("direct.R")
source("designs.R")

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

record_svyolr <- function(model, design) {
  fit <- fit_svyolr(model, design)
  cuts_first <- c(names(fit$zeta), names(fit$coefficients))
  estimates <- c(fit$coefficients, setNames(fit$zeta, sprintf("cut[%s]", names(fit$zeta))))
  covariance <- vcov(fit)[cuts_first, cuts_first]
  record_covariance("svyolr", model, covariance, "survey", design, estimates = estimates)
}

record_direct <- function(model, design, cov_type = "survey", cov_kwds = design) {
  covariance <- fit_direct_survey(model, design)$sandwich
  record_covariance("direct, freed and scale", model, covariance, cov_type, cov_kwds)
}

# The deviations of the fits without each cluster are taken from the full estimate.
record_jackknife <- function(model, groups) {
  cluster <- DATA[[model$data]][[groups]]
  refits <- sapply(unique(cluster), function(each) coef(fit_clm(model, cluster != each)))
  covariance <- (1 - 1 / ncol(refits)) * tcrossprod(refits - coef(fit_clm(model)))
  record_covariance("clm, without each cluster", model, covariance, "jackknife",
    list(groups = groups),
    df_inference = ncol(refits) - 1
  )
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

for (link in c("logit", "probit")) {
  record_jackknife(model_of("wine", link), "judge")
  record_jackknife(model_of("soup", link, free_features = FREED[["soup"]]), "RESP")
  record_jackknife(model_of("anes96", link, scale = SCALE[["anes96"]]), "stratum")
  record_jackknife(model_of("anes96", link, sampling_weights = "weight"), "popul")
}
store("covariances", c("ordinal", "sandwich", "survey", "numDeriv"))
