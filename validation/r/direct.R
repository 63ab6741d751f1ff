# The model written straight from its definition, for figures that a peer only approximates or
# does not give. It has no analytic derivatives, and takes from clm only a starting point and
# the layout of the parameters.

CDF <- list(
  logit = plogis, probit = pnorm, cauchit = pcauchy,
  cloglog = function(t) -expm1(-exp(t)), loglog = function(t) exp(-exp(-t))
)

# The columns of some terms, without the intercept.
columns_of <- function(terms, data) {
  model.matrix(reformulate(c("1", terms)), data)[, -1, drop = FALSE]
}

# A function from ordstat's parameters to each level's probability in each row of `data`.
probability_function <- function(model, data = DATA[[model$data]], infinity = Inf) {
  shared <- columns_of(setdiff(terms_of(model), model$free_features), data)
  freed <- columns_of(model$free_features, data)
  scale <- columns_of(if (!is.null(model$scale)) sub("~", "", model$scale), data)
  n_cuts <- nlevels(response_of(model)) - 1
  part <- rep(1:4, c(ncol(shared), ncol(freed) * n_cuts, ncol(scale), n_cuts))
  function(params) {
    by_cut <- rbind(params[part == 4], -t(matrix(params[part == 2], n_cuts)))
    cuts <- cbind(-infinity, cbind(1, freed) %*% by_cut, infinity)
    predictor <- (cuts - drop(shared %*% params[part == 1])) /
      exp(drop(scale %*% params[part == 3]))
    below <- CDF[[model$link]](predictor)
    if (identical(model$loss, "continuation_ratio")) {
      for (k in 1 + seq_len(n_cuts)) below[, k] <- 1 - (1 - below[, k - 1]) * (1 - below[, k])
    } else if (identical(model$loss, "backward_continuation_ratio")) {
      for (k in rev(1 + seq_len(n_cuts))) below[, k] <- below[, k] * below[, k + 1]
    } else if (identical(model$loss, "adjacent_category")) {
      odds <- exp(predictor[, 1 + seq_len(n_cuts)] %*% outer(1:n_cuts, 1:(n_cuts + 1), ">="))
      return(odds / rowSums(odds))
    }
    below[, -1, drop = FALSE] - below[, -ncol(below), drop = FALSE]
  }
}

# A function from clm's coefficients to each row's weighted log-likelihood.
loglik_function <- function(model, fit, ...) {
  probabilities <- probability_function(model, ...)
  to_reported <- reporting(fit)
  weights <- weights_of(model)
  observed <- cbind(seq_along(weights), as.integer(response_of(model)))
  function(coefficients) weights * log(probabilities(to_reported %*% coefficients)[observed])
}

# Richardson's extrapolation from a tenth of a standard error, which is exact to about 1e-9.
# `root` is a square root of the covariance.
differentiate <- function(derivative, f, point, root) {
  along <- function(step) f(point + drop(root %*% step))
  derivative(along, numeric(length(point)), method.args = list(eps = 0.1))
}

jacobian_of <- function(f, point, covariance) {
  root <- t(chol(covariance))
  differentiate(numDeriv::jacobian, f, point, root) %*% solve(root)
}

# Rows A such that the curves don't cross where A %*% coefficients >= 0.
order_constraints <- function(model, fit) {
  freed <- unique(columns_of(model$free_features, DATA[[model$data]]))
  if (ncol(freed) == 1) freed <- cbind(range(freed))
  gaps <- diff(diag(nrow(fit$tJac)))
  to_reported <- reporting(fit)
  is_cut <- startsWith(rownames(to_reported), "cut[")
  slopes <- length(fit$beta) + seq_len(ncol(freed) * sum(is_cut))
  kronecker(cbind(1, -freed), gaps) %*% to_reported[c(which(is_cut), slopes), ]
}

# The point nearest to `target` with rows %*% point + slack >= 0, by Hildreth's method.
project <- function(target, rows, slack) {
  multipliers <- numeric(nrow(rows))
  repeat {
    before <- target
    for (i in seq_along(multipliers)) {
      change <- max(-(sum(rows[i, ] * target) + slack[i]) / sum(rows[i, ]^2), -multipliers[i])
      multipliers[i] <- multipliers[i] + change
      target <- target + change * rows[i, ]
    }
    if (max(abs(target - before)) < 1e-13) return(target)
  }
}

# Maximise the likelihood by Newton's method, from clm's fit.
fit_direct <- function(model, fit = fit_clm(model)) {
  rows <- loglik_function(model, fit)
  loglik <- function(coefficients) sum(rows(coefficients))
  point <- coef(fit)
  root <- t(chol(solve(fit$Hessian)))
  constraints <- if (isFALSE(model$allow_crossing)) order_constraints(model, fit)
  for (iteration in 1:20) {
    root <- root %*% solve(chol(-differentiate(numDeriv::hessian, loglik, point, root)))
    step <- differentiate(numDeriv::grad, loglik, point, root)
    if (!is.null(constraints)) step <- project(step, constraints %*% root, constraints %*% point)
    point <- point + drop(root %*% step)
    if (max(abs(step)) < 1e-8) {
      return(list(point = point, covariance = tcrossprod(root), loglik = loglik(point)))
    }
  }
  stop("The direct fit did not converge.")
}

# Each parameter's 95% profile limits, as the roots of the profile's deviance.
profile_direct <- function(model, fit = fit_clm(model)) {
  rows <- loglik_function(model, fit)
  root <- t(chol(vcov(fit)))
  limits <- function(functional) {
    # In these axes the first coordinate alone moves the parameter, and the rest are near white.
    axes <- root %*% qr.Q(qr(crossprod(root, functional)), complete = TRUE)
    excess <- function(z) {
      deviance <- function(rest) 2 * (fit$logLik - sum(rows(coef(fit) + axes %*% c(z, rest))))
      control <- list(reltol = 1e-15, maxit = 1000, ndeps = rep(1e-5, ncol(axes) - 1))
      best <- suppressWarnings(optim(numeric(ncol(axes) - 1), deviance,
        method = "BFGS", control = control
      ))
      best$value - qchisq(0.95, 1)
    }
    crossing <- function(side) {
      side * uniroot(function(z) excess(side * z), c(1.8, 2.2), extendInt = "upX", tol = 1e-11)$root
    }
    sort(sum(functional * coef(fit)) + sum(functional * axes[, 1]) * c(crossing(-1), crossing(1)))
  }
  lapply(by_row(reporting(fit)), limits)
}
