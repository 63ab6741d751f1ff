# Bias reduction: Firth's logistic regression from logistf, and every family from its definition.

source("common.R")
source("direct.R")

TOPIC <- "Bias reduction"

# The first 20 rows are separated.
for (n_rows in c(20, 60)) {
  model <- list(data = "anes96", formula = "vote ~ selfLR + ClinLR + age", bias_reduction = TRUE, subset = 1:n_rows - 1)
  data <- DATA$anes96[1:n_rows, ]
  tight <- list(maxit = 1e4, lconv = 1e-13, xconv = 1e-13)
  fit <- logistf::logistf(as.formula(model$formula), data,
    control = do.call(logistf::logistf.control, c(tight, gconv = 1e-13)),
    plcontrol = do.call(logistf::logistpl.control, tight)
  )
  slopes <- cbind(fit$ci.lower, fit$ci.upper)[-1, ]
  statistic <- 2 * diff(unname(fit$loglik[c("null", "full")]))
  record(TOPIC, "logistf", model, list(
    estimates = c(coef(fit)[-1], "cut[0|1]" = -coef(fit)[[1]]), profile_limits = by_row(slopes),
    fit_statistics = c(llr = statistic)
  ))
  test <- c(qchisq(fit$prob[["age"]], 1, lower.tail = FALSE), 1, fit$prob[["age"]])
  restricted <- modifyList(model, list(formula = "vote ~ selfLR + ClinLR"))
  record(TOPIC, "logistf", model, list(nested_test = test), restricted = restricted)
}

# Scoring with the adjustment of Kosmidis and Firth (2009), in which every derivative of the
# probabilities is numerical. It moves along the columns of `root`, which it keeps whitened.
reduce_bias <- function(model, params, root) {
  probabilities <- probability_function(model)
  weights <- weights_of(model)
  counts <- c(weights * outer(as.integer(response_of(model)), 1:nlevels(response_of(model)), "=="))
  for (iteration in 1:500) {
    p <- c(probabilities(params))
    # Along one column: the first and second derivatives, by differences on seven points.
    derivatives <- function(column) {
      values <- sapply(-3:3, function(step) probabilities(params + 0.01 * step * column))
      values %*% cbind(c(-1, 9, -45, 0, 45, -9, 1) / 0.6, c(2, -27, 270, -490, 270, -27, 2) / 0.018)
    }
    first <- function() apply(root, 2, function(column) derivatives(column)[, 1])
    root <- root %*% solve(chol(crossprod(first() * sqrt(weights / p))))
    trace <- rowSums(apply(root, 2, function(column) derivatives(column)[, 2]))
    step <- crossprod(first(), (counts + weights * trace / 2) / p)
    params <- params + drop(root %*% step) * 0.7
    if (max(abs(step)) < 1e-8) {
      return(list(estimates = params, standard_errors = sqrt(rowSums(root^2))))
    }
  }
  stop("The direct fit did not converge.")
}

# The parameters are `origin` plus a combination of the columns that `span` makes of the identity.
record_direct <- function(model, span = identity, origin = 0) {
  plain <- model
  plain$free_features <- names(model$free_features)
  names <- rownames(reporting(fit_clm(plain)))
  is_cut <- startsWith(names, "cut[")
  start <- setNames(origin + is_cut * (cumsum(is_cut) - (sum(is_cut) + 1) / 2) / 2, names)
  root <- span(matrix(diag(length(names)), length(names), dimnames = list(names, NULL))) / 10
  figures <- reduce_bias(plain, start, root)
  figures$standard_errors <- figures$standard_errors[figures$standard_errors > 0]
  record(TOPIC, "direct", c(model, bias_reduction = TRUE), figures)
}

LOSSES <- c("cumulative_link", "continuation_ratio", "backward_continuation_ratio", "adjacent_category")
for (loss in LOSSES) {
  for (link in if (loss == "adjacent_category") "logit" else names(CDF)) {
    record_direct(model_of("wine", link, loss = loss))
    record_direct(model_of("housing", link, loss = loss, free_features = list(Cont = "free")))
  }
  # Maximum likelihood has no finite estimate: no cold wine is rated 5, and no warm one 1.
  record_direct(model_of("wine", loss = loss, free_features = list(temp = "free")))
  model <- model_of("wine", loss = loss, free_features = list(temp = "linear"), constraints = "contact[T.yes] = 0.5")
  span <- function(columns) cbind(columns[, 2:5] %*% cbind(1, 0:3), columns[, 6:9])
  record_direct(model, span, origin = c(0.5, numeric(8)))
}
store("bias_reduction", "logistf")
