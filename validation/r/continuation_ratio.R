# The continuation-ratio model, from VGAM's sratio.

source("common.R")
source("direct.R")

# sratio's coefficients in ordstat's order and signs. clm has the same names for them.
from_vgam <- function(model, fit) {
  by_cut <- coef(fit, matrix = TRUE)
  freed <- colnames(columns_of(model$free_features, DATA[[model$data]]))
  shared <- setdiff(rownames(by_cut)[-1], freed)
  params <- c(-by_cut[shared, 1], -t(by_cut[freed, ]), by_cut[1, ])
  setNames(params, rownames(reporting(fit_clm(model))))
}

fit_vgam <- function(model) {
  parallel <- as.formula(paste("FALSE ~", paste(c("1", model$free_features), collapse = " + ")))
  family <- do.call(VGAM::sratio, list(link = paste0(model$link, "link"), parallel = parallel))
  do.call(VGAM::vglm, list(
    as.formula(model$formula), family, DATA[[model$data]],
    weights = weights_of(model), criterion = "coefficients", epsilon = 1e-11, maxit = 200
  ))
}

# A binary model of stopping, on a row for each cut that an observation reaches. With the logit,
# its expected information is also the observed one.
expanded_errors <- function(model) {
  data <- DATA[[model$data]]
  level <- as.integer(response_of(model))
  reached <- pmin(level, max(level) - 1)
  row <- rep(seq_along(level), reached)
  cut <- sequence(reached)
  at_cut <- diag(max(cut))[cut, ]
  shared <- columns_of(setdiff(terms_of(model), model$free_features), data)[row, , drop = FALSE]
  freed <- columns_of(model$free_features, data)[row, , drop = FALSE]
  by_cut <- lapply(asplit(-freed, 2), function(column) c(column) * at_cut)
  columns <- cbind(-shared, do.call(cbind, by_cut), at_cut)
  refit <- function(start) {
    glm(level[row] == cut ~ 0 + columns, binomial,
      weights = weights_of(model)[row], start = start, epsilon = 1e-13
    )
  }
  # glm's covariance is that of its last iterate but one, so start it again from the optimum.
  sqrt(diag(vcov(refit(coef(refit(NULL))))))
}

record_sratio <- function(model) {
  fit <- fit_vgam(model)
  params <- from_vgam(model, fit)
  keep <- function(source, figures, ...) record("Continuation ratios", source, model, figures, ...)
  figures <- list(
    estimates = params, log_likelihood = VGAM::logLik(fit),
    probabilities = unname(VGAM::fitted(fit)[rows_of(model), ])
  )
  keep("sratio", figures, rows = rows_of(model) - 1, adam = TRUE)

  layout <- fit_clm(model)
  rows <- loglik_function(model, layout)
  loglik <- function(params) sum(rows(solve(reporting(layout), params)))
  stopifnot(abs(loglik(params) - figures$log_likelihood) < 1e-8)
  root <- reporting(layout) %*% t(chol(solve(layout$Hessian)))
  errors <- delta_errors(root, solve(-differentiate(numDeriv::hessian, loglik, params, root)))
  if (model$link == "logit") {
    expanded <- setNames(expanded_errors(model), names(params))
    stopifnot(max(abs(errors / expanded - 1)) < 1e-6)
    keep("glm, expanded rows", list(standard_errors = expanded))
  } else {
    keep("direct", list(standard_errors = errors))
  }
}

for (data in names(MODELS)) {
  for (link in c("logit", "probit", "cloglog")) {
    model <- model_of(data, link, loss = "continuation_ratio")
    record_sratio(model)
    record_sratio(c(model, free_features = FREED[[data]]))
  }
}
store("continuation_ratio", c("VGAM", "numDeriv"))
