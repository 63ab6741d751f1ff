# Replicate weights, finite populations, single units and subpopulations, by the survey package.
# The data are simulated here, and stored beside the figures.

library(survey)
library(jsonlite)

set.seed(1)
n <- 400
data <- data.frame(stratum = sample(10, n, TRUE), x = round(rnorm(n), 2), d = rbinom(n, 1, 0.4))
data$half <- sample(2, n, TRUE)
data$unit <- ifelse(data$stratum > 6, sample(4, n, TRUE), data$half)
data$lonely <- ifelse(data$stratum <= 2, 1, data$unit)
data$cluster <- 10 * data$stratum + data$unit
data$w <- round(runif(n, 1, 3) * (1 + data$stratum / 5), 1)
data$population <- 5 + data$stratum
data$fraction <- data$stratum / 20
data$census <- ifelse(data$stratum == 1, 1, data$population)
data$people <- 100 + 10 * data$stratum
# A subpopulation that misses one stratum altogether, and some units of others.
data$domain <- as.integer(data$x > -0.8 & data$stratum != 3 & !data$cluster %in% c(41, 72, 73))
latent <- 0.8 * data$x - 0.5 * data$d + rnorm(110, sd = 0.5)[data$cluster] + rlogis(n)
data$y <- findInterval(latent, c(-1.2, 0, 1.3))

CONTROL <- list(reltol = 1e-16, maxit = 10000, ndeps = rep(1e-6, 5))
FORMULA <- ordered(y) ~ x + d
cases <- list()
record <- function(name, cov_type, cov_kwds, params, covariance, df, subset = NULL) {
  cases[[name]] <<- list(
    cov_type = cov_type, cov_kwds = cov_kwds, subset = subset, params = unname(params),
    covariance = unname(covariance[, ]), df = df
  )
}

linearised <- function(name, kwds, lonely = "fail", subset = NULL) {
  options(survey.lonely.psu = lonely)
  column <- function(x) if (!is.null(x)) reformulate(x)
  design <- svydesign(
    ids = reformulate(c(kwds$psu, "1")[1]), strata = column(kwds$strata), fpc = column(kwds$fpc),
    weights = ~w, nest = TRUE, data = data
  )
  if (!is.null(subset)) design <- design[data[[subset]] == 1, ]
  fit <- svyolr(FORMULA, design, control = CONTROL)
  record(name, "survey", kwds, coef(fit), vcov(fit), degf(design), subset)
}
units <- list(strata = "stratum", psu = "unit")
linearised("population sizes", c(units, fpc = "population"))
linearised("sampling fractions", c(units, fpc = "fraction"))
linearised("observations as units", list(strata = "stratum", fpc = "people"))
linearised("subpopulation", c(units, fpc = "population"), subset = "domain")
linearised("subpopulation of observations", list(strata = "stratum", fpc = "people"), subset = "domain")
CHOICES <- c(center = "adjust", certainty = "certainty", average = "average")
for (choice in names(CHOICES)) {
  kwds <- list(strata = "stratum", psu = "lonely", single_unit = choice)
  linearised(choice, kwds, CHOICES[[choice]])
  linearised(paste(choice, "with fpc"), c(kwds, fpc = "census"), CHOICES[[choice]], "domain")
}

# svyolr stops each replicate's fit early, so withReplicates also gets an exact fit by Newton's method.
newton_fit <- function(weights, rows) {
  gradient <- function(p) {
    cuts <- c(-Inf, p[3:5], Inf)
    eta <- p[1] * rows$x + p[2] * rows$d
    upper <- cuts[rows$y + 2] - eta
    lower <- cuts[rows$y + 1] - eta
    by_cut <- outer(rows$y, 0:2, "==") * dlogis(upper) - outer(rows$y, 1:3, "==") * dlogis(lower)
    scores <- cbind(-rowSums(by_cut) * cbind(rows$x, rows$d), by_cut)
    colSums(weights * scores / (plogis(upper) - plogis(lower)))
  }
  p <- c(0, 0, -1, 0, 1)
  for (step in 1:8) p <- p - solve(numDeriv::jacobian(gradient, p, "simple"), gradient(p))
  stopifnot(max(abs(gradient(p))) < 1e-8)
  p
}

replicated <- function(name, stem, factors, kwds, ..., subset = NULL) {
  weights <- round(factors * data$w, 3)
  data[paste0(stem, seq_len(ncol(weights)))] <<- weights
  # Given a column named w, svyolr would use it in place of every replicate's weights.
  design <- svrepdesign(
    variables = data[c("y", "x", "d")], repweights = weights, weights = data$w,
    mse = !isFALSE(kwds$mse), ...
  )
  if (!is.null(subset)) design <- design[data[[subset]] == 1, ]
  fit <- withReplicates(design, newton_fit)
  record(name, "replicate", c(weights = stem, kwds), coef(fit), vcov(fit), degf(design), subset)
  if (min(weights) >= 0) {
    peer <- suppressWarnings(svyolr(FORMULA, design, control = CONTROL[1:2]))
    cases[[name]]$svyolr_errors <<- unname(sqrt(diag(vcov(peer))))
  }
}
factors_of <- function(ids, strata, ...) {
  design <- svydesign(ids, strata = strata, weights = ~w, nest = TRUE, data = data)
  as.matrix(weights(as.svrepdesign(design, ...), "replication"))
}
options(survey.lonely.psu = "fail")
jk1 <- factors_of(~stratum, NULL, "JK1")
replicated("jk1", "jk", jk1, list(method = "jk1"), type = "JK1", scale = 9 / 10)
replicated("jk1 about the mean", "jk", jk1, list(method = "jk1", mse = FALSE), type = "JK1", scale = 9 / 10)
halves <- factors_of(~half, ~stratum, "BRR")
replicated("brr", "brr", halves, list(method = "brr"), type = "BRR")
fay <- 1 + (halves - 1) / 2
replicated("fay", "fay", fay, list(method = "fay", rho = 0.5), type = "Fay", rho = 0.5)
replicated("fay in a subpopulation", "fay", fay, list(method = "fay", rho = 0.5),
  type = "Fay", rho = 0.5, subset = "domain"
)
# Successive differences, with a few negative weights, as the American Community Survey has.
signs <- 2 * hadamard(11) - 1
row <- 2 + seq_len(n) %% 11
sdr <- 1 + (signs[row, ] - signs[2 + (row - 1) %% 11, ]) / 2^1.5
sdr[sdr < 0.5 & runif(length(sdr)) < 0.05] <- -0.2
replicated("sdr", "sdr", sdr, list(method = "sdr"), type = "successive-difference")
paired <- ifelse(outer(data$stratum, 1:10, "=="), 2 * (data$half == 1), 1)
suppressWarnings(replicated("jk2", "pair", paired, list(method = "jk2"), type = "JK2"))
scales <- (1:10) / 5
replicated("a scale for each", "pair", paired, list(scale = scales), type = "other", scale = 1, rscales = scales)
draws <- factors_of(~half, ~stratum, "subbootstrap", replicates = 16)
replicated("bootstrap", "boot", draws, list(method = "bootstrap"), type = "bootstrap")

stored <- list(survey = format(packageVersion("survey")), cases = cases)
write_json(stored, "../reference/surveys.json", digits = I(10), auto_unbox = TRUE, null = "null")
write.csv(data, xzfile("../reference/surveys.csv.xz"), row.names = FALSE)
