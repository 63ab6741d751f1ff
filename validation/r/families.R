# The continuation-ratio and adjacent-category models, from VGAM.

source("common.R")
source("direct.R")

TOPIC <- "Continuation ratios and adjacent categories"

# The VGAM family of each loss. Each has ordstat's cut points, and slopes of the opposite sign.
FAMILIES <- list(
  continuation_ratio = list(name = "sratio", reverse = FALSE),
  backward_continuation_ratio = list(name = "cratio", reverse = TRUE),
  adjacent_category = list(name = "acat", reverse = TRUE)
)

# VGAM's coefficients in ordstat's order and signs. clm has the same names for them.
from_vgam <- function(model, fit) {
  by_cut <- coef(fit, matrix = TRUE)
  freed <- colnames(columns_of(model$free_features, DATA[[model$data]]))
  shared <- setdiff(rownames(by_cut)[-1], freed)
  params <- c(-by_cut[shared, 1], -t(by_cut[freed, ]), by_cut[1, ])
  setNames(params, rownames(reporting(fit_clm(model))))
}

fit_vgam <- function(model, ...) {
  parallel <- as.formula(paste("FALSE ~", paste(c("1", model$free_features), collapse = " + ")))
  link <- if (model$loss == "adjacent_category") "loglink" else paste0(model$link, "link")
  known <- FAMILIES[[model$loss]]
  options <- list(link = link, parallel = parallel, reverse = known$reverse)
  family <- do.call(getExportedValue("VGAM", known$name), options)
  do.call(VGAM::vglm, list(
    as.formula(model$formula), family, DATA[[model$data]],
    weights = weights_of(model), criterion = "coefficients", epsilon = 1e-11, maxit = 200, ...
  ))
}

# VGAM's own errors, which use the expected information. They are those of its last iterate but one,
# so it is started again from the optimum.
vgam_errors <- function(model, fit) {
  fit <- fit_vgam(model, coefstart = coef(fit))
  fit@coefficients[] <- sqrt(diag(VGAM::vcov(fit)))
  abs(from_vgam(model, fit))
}

record_vgam <- function(model) {
  fit <- fit_vgam(model)
  params <- from_vgam(model, fit)
  keep <- function(source, figures, ...) record(TOPIC, source, model, figures, ...)
  figures <- list(
    estimates = params, log_likelihood = VGAM::logLik(fit),
    probabilities = unname(VGAM::fitted(fit)[rows_of(model), ])
  )
  # Only the adjacent-category model's expected information is also its observed one.
  is_observed <- model$loss == "adjacent_category"
  name <- if (is_observed) "standard_errors" else "expected_information_errors"
  figures[[name]] <- vgam_errors(model, fit)
  keep(FAMILIES[[model$loss]]$name, figures, rows = rows_of(model) - 1, adam = TRUE)

  layout <- fit_clm(model)
  rows <- loglik_function(model, layout)
  loglik <- function(params) sum(rows(solve(reporting(layout), params)))
  stopifnot(abs(loglik(params) - figures$log_likelihood) < 1e-8)
  root <- reporting(layout) %*% t(chol(solve(layout$Hessian)))
  errors <- delta_errors(root, solve(-differentiate(numDeriv::hessian, loglik, params, root)))
  keep("direct", list(standard_errors = errors))
}

for (loss in names(FAMILIES)) {
  for (data in names(MODELS)) {
    for (link in if (loss == "adjacent_category") "logit" else c("logit", "probit", "cloglog")) {
      model <- model_of(data, link, loss = loss)
      record_vgam(model)
      record_vgam(c(model, free_features = FREED[[data]]))
    }
  }
}
store("families", c("VGAM", "numDeriv"))
