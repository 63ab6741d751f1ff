# Estimates, standard errors, log-likelihoods and predictions from clm.

source("common.R")
source("direct.R")

fit_figures <- function(fit, point, covariance, loglik, probabilities) {
  list(
    estimates = reported(fit, point), standard_errors = delta_errors(reporting(fit), covariance),
    log_likelihood = loglik, probabilities = probabilities
  )
}

record_fit <- function(topic, model) {
  fit <- fit_clm(model)
  # With 1e5 for infinity, the direct likelihood is clm's, for every link.
  truncated <- sum(loglik_function(model, fit, infinity = 1e5)(coef(fit)))
  stopifnot(abs(truncated - fit$logLik) < 1e-8, fit$maxGradient < 1e-6)
  keep <- function(source, figures, ...) {
    record(topic, source, model, figures, rows = rows_of(model) - 1, ...)
  }
  # With both a threshold structure and freed terms, predict.clm warns about its own bookkeeping.
  probabilities <- suppressWarnings(predict(fit, new_rows(model))$fit)
  figures <- fit_figures(fit, coef(fit), solve(fit$Hessian), fit$logLik, probabilities)
  if (model$link == "cauchit") {
    keep("clm, cauchit", figures, approximate = TRUE)
    direct <- fit_direct(model, fit)
    probabilities <- probability_function(model, new_rows(model))(reported(fit, direct$point))
    figures <- fit_figures(fit, direct$point, direct$covariance, direct$loglik, probabilities)
    keep("direct, cauchit", figures, adam = TRUE)
  } else {
    # Where curves cross, clm gives negative probabilities. ordstat documents this repair.
    figures$probabilities <- proportions(pmax(figures$probabilities, 0), 1)
    figures$crosses <- as.integer(crosses(fit))
    keep("clm", figures, adam = TRUE)
  }
  if (crosses(fit)) record_uncrossed(model, fit)
}

record_uncrossed <- function(model, fit) {
  model$allow_crossing <- FALSE
  direct <- fit_direct(model, fit)
  figures <- list(estimates = reported(fit, direct$point), log_likelihood = direct$loglik)
  record("Crossing forbidden", "direct", model, figures)
}

record_predictions <- function(model) {
  fit <- fit_clm(model)
  level <- predict(fit, new_rows(model), se.fit = TRUE, interval = TRUE)
  cumulative <- predict(fit, new_rows(model), se.fit = TRUE, type = "cum.prob")
  inner <- seq_len(nrow(fit$tJac))
  figures <- list(
    probabilities = level$fit, probability_errors = level$se.fit,
    probability_limits = cbind(level$lwr, level$upr),
    cumulative_probabilities = cumulative$cprob1[, inner],
    cumulative_errors = cumulative$se.cprob1[, inner]
  )
  record("Predictions", "predict.clm", model, figures, rows = rows_of(model) - 1)
}

for (data in names(MODELS)) {
  freed <- FREED[[data]]
  scale <- SCALE[[data]]
  for (link in names(CDF)) {
    record_fit("Shared and freed slopes", model_of(data, link))
    record_fit("Shared and freed slopes", model_of(data, link, free_features = freed))
    record_fit("Scale and thresholds", model_of(data, link, scale = scale))
  }
  record_fit("Scale and thresholds", model_of(data, "probit", free_features = freed, scale = scale))
  # Housing has two cuts, which any structure fits.
  for (structure in if (data != "housing") c("symmetric", "equidistant")) {
    model <- model_of(data, threshold_structure = structure)
    record_fit("Scale and thresholds", model)
    record_fit("Scale and thresholds", c(model, free_features = freed, scale = scale))
  }
  record_predictions(model_of(data))
  record_predictions(model_of(data, "probit", free_features = freed, scale = scale))
}
store("fits", c("ordinal", "MASS", "numDeriv"))
