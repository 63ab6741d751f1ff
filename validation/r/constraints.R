# Patterns of freed slopes and linear constraints, from VGAM's constraint matrices.

source("common.R")
source("direct.R")

FAMILIES <- list(
  cumulative_link = function(link) VGAM::cumulative(link = link),
  continuation_ratio = function(link) VGAM::sratio(link = link),
  backward_continuation_ratio = function(link) VGAM::cratio(link = link, reverse = TRUE),
  adjacent_category = function(link) VGAM::acat(reverse = TRUE)
)

# `spans` has VGAM's constraint matrix for each of its terms that is not shared. It fits columns
# with one slope, listed in `sums`, as their sum, and those with `fixed` slopes as an offset.
record_vgam <- function(model, spans = list(), sums = list(), fixed = c()) {
  data <- DATA[[model$data]]
  n_cuts <- nlevels(response_of(model)) - 1
  terms <- c(setdiff(terms_of(model), c(unlist(sums), names(fixed))), names(sums))
  matrices <- c(list("(Intercept)" = diag(n_cuts)), sapply(terms, \(.) matrix(1, n_cuts), simplify = FALSE))
  offset <- as.matrix(data[names(fixed)]) %*% as.numeric(fixed)
  # VGAM's own start can cross, so it starts from the fit without columns.
  family <- do.call(FAMILIES[[model$loss]], list(paste0(model$link, "link")))
  response <- as.formula(model$formula)[[2]]
  null <- do.call(VGAM::vglm, list(reformulate("1", response), family, data, weights = weights_of(model)))
  fit <- do.call(VGAM::vglm, list(
    reformulate(terms, response), family, data, etastart = null@predictors,
    constraints = modifyList(matrices, spans), weights = weights_of(model),
    offset = -offset[, rep(1, n_cuts)], criterion = "coefficients", epsilon = 1e-10, maxit = 200,
    stepsize = if (model$loss == "cumulative_link") 0.5 else 1 # whole steps can cycle
  ))

  plain <- modifyList(model, list(free_features = NULL, threshold_structure = NULL))
  plain$free_features <- names(model$free_features)
  names <- rownames(reporting(fit_clm(plain)))
  freed <- colnames(columns_of(plain$free_features, data))
  params_at <- function(coefficients) {
    fit@coefficients[] <- coefficients
    by_cut <- VGAM::coef(fit, matrix = TRUE)
    shared <- c(-by_cut[, 1], fixed)
    for (sum in names(sums)) shared[sums[[sum]]] <- shared[sum]
    params <- c(-t(by_cut[freed, ]), by_cut[1, ])
    setNames(c(shared[head(names, -length(params))], params), names)
  }
  point <- VGAM::coef(fit)
  params <- params_at(point)
  figures <- list(
    estimates = params, log_likelihood = VGAM::logLik(fit),
    probabilities = unname(VGAM::fitted(fit)[rows_of(model), ]),
    fit_statistics = c(aic = VGAM::AIC(fit))
  )
  stopifnot(fit@iter < 200)
  record("Constraints", "vglm", model, figures, rows = rows_of(model) - 1, adam = is.null(model$constraints))

  # VGAM's errors use the expected information, so the observed one is differenced.
  probabilities <- probability_function(plain)
  observed <- cbind(seq_len(nrow(data)), as.integer(response_of(model)))
  loglik <- function(params) sum(weights_of(model) * log(probabilities(params)[observed]))
  stopifnot(abs(loglik(params) - figures$log_likelihood) < 1e-8)
  root <- apply(t(chol(VGAM::vcov(fit))), 2, function(step) params_at(point + step) - params)
  along <- function(step) loglik(params + drop(root %*% step))
  hessian <- numDeriv::hessian(along, 0 * point, method.args = list(eps = 0.1))
  errors <- delta_errors(root, solve(-hessian))
  record("Constraints", "direct", model, list(standard_errors = errors[errors > 0]))
  figures$log_likelihood
}

line <- function(pattern) cbind(1, pattern)
first <- c(1, 0, 0, 0, 0, 0)
sums <- list("I(educ + income)" = c("educ", "income"))

for (loss in names(FAMILIES)) {
  for (link in if (loss == "adjacent_category") "logit" else c("logit", "probit", "cloglog")) {
    patterned <- model_of("anes96", link, loss = loss, free_features = list(selfLR = "linear", age = first))
    spans <- list(selfLR = line(0:5), age = line(first))
    wide <- record_vgam(patterned, spans)
    constrained <- c(patterned, constraints = "educ = income, logpopul = -0.05")
    narrow <- record_vgam(constrained, spans, sums, c(logpopul = -0.05))
    test <- c(2 * (wide - narrow), 2, pchisq(2 * (wide - narrow), 2, lower.tail = FALSE))
    record("Constraints", "vglm", patterned, list(nested_test = test), restricted = constrained)
  }

  # A factor's pattern, beside a threshold structure.
  model <- model_of("soup", loss = loss, free_features = list(PROD = c(0, 1, 1, 1, 3)), threshold_structure = "equidistant")
  record_vgam(model, list("(Intercept)" = line(0:4), PROD = line(c(0, 1, 1, 1, 3))))

  # Single slopes and cut points.
  constraints <- "age[0|1] = age[1|2] = age[2|3], age[5|6] = 0, cut[3|4] - cut[2|3] = cut[4|5] - cut[3|4]"
  model <- model_of("anes96", loss = loss, free_features = list(age = "free"), constraints = constraints)
  cuts <- diag(6)[, -4]
  cuts[4, 3:4] <- 0.5
  record_vgam(model, list("(Intercept)" = cuts, age = cbind(c(1, 1, 1, 0, 0, 0), diag(6)[, 4:5])))

  model <- model_of("housing", loss = loss, free_features = list(Cont = "free"), constraints = "Cont[T.High][Low|Medium] = 0")
  record_vgam(model, list(Cont = rbind(0, 1)))
}
store("constraints", c("VGAM", "numDeriv"))
