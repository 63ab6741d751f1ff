# Profile intervals and likelihood-ratio tests from clm.

source("common.R")
source("direct.R")

record_profile <- function(model) {
  fit <- fit_clm(model)
  record("Profile intervals", "direct", model, list(profile_limits = profile_direct(model, fit)))
  # confint interpolates a spline through a few points of the profile, and only for these.
  splined <- confint(fit)
  rownames(splined) <- c(names(fit$beta), sprintf("scale[%s]", names(fit$zeta)))
  figures <- list(profile_limits = by_row(splined))
  record("Profile intervals", "confint.clm", model, figures, approximate = TRUE)
}

record_anova <- function(restricted, model) {
  narrow <- fit_clm(restricted)
  wide <- fit_clm(model)
  test <- anova(narrow, wide)[2, ]
  figures <- list(nested_test = c(test$LR.stat, test$df, test$`Pr(>Chisq)`))
  record("Likelihood-ratio tests", "anova.clm", model, figures, restricted = restricted)
}

record_nominal_test <- function(model) {
  fit <- fit_clm(model)
  tests <- by_row(as.matrix(nominal_test(fit)[-1, c("LRT", "Df", "Pr(>Chi)")]))
  keep <- function(source, ...) record("Likelihood-ratio tests", source, model, list(...))
  for (term in names(tests)) {
    freed <- c(model, free_features = term, allow_crossing = FALSE)
    wide <- fit_clm(freed)
    if (is_separated(model, term)) {
      # nominal_test reports where Newton's method gave up; ordstat gives a reason instead.
      stopifnot(wide$cond.H > 1e8)
      keep("empty cells", untestable_terms = setNames(1, term))
      tests[[term]] <- NULL
    } else if (crosses(wide)) {
      # nominal_test leaves this row blank; ordstat tests the fit that does not cross.
      statistic <- 2 * (fit_direct(freed, wide)$loglik - fit$logLik)
      df <- wide$edf - fit$edf
      tests[[term]] <- c(statistic, df, pchisq(statistic, df, lower.tail = FALSE))
      keep("direct, crossing", freeing_tests = tests[term])
      tests[[term]] <- NULL
    }
  }
  stopifnot(!anyNA(unlist(tests)))
  keep("nominal_test", freeing_tests = tests)
}

# A category that never has the lowest or the highest level has an infinite slope at that cut.
is_separated <- function(model, term) {
  values <- DATA[[model$data]][[term]]
  counts <- table(values, response_of(model))
  is.factor(values) && any(counts[, c(1, ncol(counts))] == 0)
}

record_profile(model_of("wine"))
record_profile(model_of("wine", "probit", scale = SCALE[["wine"]]))
record_profile(model_of("housing", "cloglog"))
record_profile(model_of("housing", free_features = FREED[["housing"]], scale = SCALE[["housing"]]))

for (data in names(MODELS)) {
  for (link in c("logit", "probit")) {
    model <- model_of(data, link)
    record_anova(model, c(model, free_features = FREED[[data]]))
    record_anova(model, c(model, scale = SCALE[[data]]))
    record_anova(model_of(data, link, formula = sub(" \\+ \\w+$", "", model$formula)), model)
    if (data != "housing") record_anova(c(model, threshold_structure = "equidistant"), model)
  }
  for (link in c("logit", "probit", "cloglog")) record_nominal_test(model_of(data, link))
}
store("likelihood_ratios", c("ordinal", "numDeriv"))
