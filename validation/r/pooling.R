# Rubin's rules by mice and mitml, on imputations that are simulated here and stored.

library(mice)
library(jsonlite)

set.seed(2)
n <- 150
data <- data.frame(x = round(rnorm(n), 2), g = factor(sample(c("a", "b", "c"), n, TRUE)))
data$z <- round(0.5 * data$x + rnorm(n), 2)
data$id <- rep(1:30, each = 5)
data$w <- round(runif(n, 1, 3), 1)
latent <- 0.6 * data$x - 0.3 * data$z + 0.5 * (data$g == "c") + rnorm(30, sd = 1.5)[data$id]
data$y <- findInterval(latent + rlogis(n), c(-1.5, 0, 1.5))
data$z[runif(n) < plogis(data$y - 2.2)] <- NA
data$g[runif(n) < 0.2] <- NA
imputed <- mice(data, m = 5, printFlag = FALSE)
sets <- complete(imputed, "all")
FORMULA <- ordered(y) ~ x + z + g
CONTROL <- list(reltol = 1e-16, maxit = 10000, ndeps = rep(1e-6, 7))

# The coefficients, and the test of z and g together, by mice.
fits <- as.mira(lapply(sets, function(set) MASS::polr(FORMULA, set, Hess = TRUE, control = CONTROL)))
pooled <- pool(fits)
table <- summary(pooled, type = "all", conf.int = TRUE)
plain <- table[c("estimate", "std.error", "df", "p.value", "fmi", "lambda", "conf.low", "conf.high")]
narrow <- as.mira(lapply(sets, function(set) MASS::polr(ordered(y) ~ x, set, Hess = TRUE)))
d1 <- function(...) as.numeric(D1(fits, narrow, ...)$result[1:4])

# Any estimates with their covariances, pooled by mitml.
by_mitml <- function(estimates, covariances, df.com = NULL) {
  qhat <- do.call(cbind, estimates)
  uhat <- array(unlist(covariances), c(nrow(qhat), nrow(qhat), ncol(qhat)))
  found <- mitml::testEstimates(qhat = qhat, uhat = apply(uhat, 3, diag), df.com = df.com)
  data.frame(found$estimates[, c("Estimate", "Std.Error", "df")], row.names = NULL)
}

surveyed <- lapply(sets, function(set) {
  survey::svyolr(FORMULA, survey::svydesign(~id, weights = ~w, data = set), control = CONTROL)
})
survey <- by_mitml(lapply(surveyed, coef), lapply(surveyed, vcov), 29)

# clmm's covariance is of the standard deviation's logarithm, the scale on which it is pooled.
mixed_fits <- lapply(sets, function(set) {
  ordinal::clmm(ordered(y) ~ x + z + (1 | id), transform(set, id = factor(id)), nAGQ = 15)
})
ORDER <- c(4, 5, 1, 2, 3, 6)
mixed <- by_mitml(
  lapply(mixed_fits, function(fit) unname(fit$optRes$par[ORDER])),
  lapply(mixed_fits, function(fit) vcov(fit)[ORDER, ORDER]), n - 6
)

# The average effect on each level of setting g to c in place of a, with a direct delta method.
effect_of <- function(params, set) {
  average <- function(shift) {
    eta <- params[1] * set$x + params[2] * set$z + shift
    diff(c(0, colMeans(plogis(outer(-eta, params[5:7], "+"))), 1))
  }
  unname(average(params[4]) - average(0))
}
effects <- Map(function(fit, set) {
  params <- c(coef(fit), fit$zeta)
  jacobian <- numDeriv::jacobian(effect_of, params, set = set)
  list(effect_of(params, set), jacobian %*% vcov(fit) %*% t(jacobian))
}, fits$analyses, sets)
margins <- by_mitml(lapply(effects, `[[`, 1), lapply(effects, `[[`, 2), n - 7)

stored <- list(
  versions = sapply(c("mice", "mitml"), function(x) format(packageVersion(x)), simplify = FALSE),
  df_complete = pooled$pooled$dfcom[1], plain = plain, d1 = d1(), d1_large = d1(dfcom = 1e9),
  survey = survey, mixed = mixed, margins = margins
)
write_json(stored, "../reference/pooling.json", dataframe = "columns", digits = I(10), auto_unbox = TRUE)
write.csv(complete(imputed, "long"), xzfile("../reference/pooling.csv.xz"), row.names = FALSE)
