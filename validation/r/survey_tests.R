# Wald and likelihood-ratio tests that follow a survey's design, on units less strata degrees of
# freedom.

source("common.R")
source("direct.R")
source("designs.R")

# Without it, survey falls back on a saddlepoint approximation.
library(CompQuadForm)

record_regtermtest <- function(model, design, terms) {
  fit <- fit_svyolr(model, design)
  d <- degf(fit$survey.design)
  q <- length(terms)
  # regTermTest repeats the call for the restricted model, which has fewer parameters.
  fit$call$control$ndeps <- head(fit$call$control$ndeps, -q)
  test <- function(...) regTermTest(fit, reformulate(terms), ...)
  plain <- test(df = Inf)
  adjusted <- test(df = d)$Ftest * (d - q + 1) / d
  p <- pf(adjusted, q, d - q + 1, lower.tail = FALSE)
  stopifnot(plain$df == q, q > 1 || abs(p - test(df = d)$p) < 1e-12)
  ratio <- test(df = d, method = "LRT", lrt.approximation = "integration")
  figures <- list(
    df_inference = d, plain_wald_test = c(plain$chisq, plain$p),
    adjusted_wald_test = c(adjusted, q, d - q + 1, p), nested_test = c(ratio$chisq, q, ratio$p)
  )
  kept <- reformulate(setdiff(terms_of(model), terms), as.formula(model$formula)[[2]])
  restricted <- modifyList(model, list(formula = deparse1(kept)))
  stopifnot(max(abs(figures$nested_test - rao_scott(model, restricted, design))) < 1e-7)
  record("Survey tests", "regTermTest", model, figures,
    fit = list(cov_type = "survey", cov_kwds = design), restricted = restricted
  )
}

# The statistic, degrees of freedom and p-value of Rao and Scott's test, from the direct fits.
rao_scott <- function(model, restricted, design) {
  wide <- fit_direct_survey(model, design)
  narrow <- fit_direct(restricted)
  restrictions <- restrictions_of(fit_clm(model), fit_clm(restricted))
  block <- function(covariance) restrictions %*% covariance %*% t(restrictions)
  eigenvalues <- Re(eigen(solve(block(wide$covariance), block(wide$sandwich)))$values)
  ratio <- 2 * (wide$loglik - narrow$loglik)
  d <- degf(survey_design(model, design))
  p <- chance_positive(c(eigenvalues / ratio, -1 / d), c(rep(1, length(eigenvalues)), d))
  c(ratio / mean(weights_of(model)), length(eigenvalues), p)
}

# The chance that a weighted sum of chi-squares is positive, by Imhof's integral in log(u).
chance_positive <- function(weights, df) {
  integrand <- function(log_u) {
    scaled <- outer(exp(log_u), weights)
    sin(atan(scaled) %*% df / 2) * exp(-log1p(scaled^2) %*% df / 4)
  }
  1 / 2 + integrate(integrand, -40, 40, rel.tol = 1e-11, subdivisions = 1000)$value / pi
}

# Rows whose products with the wide fit's coefficients are zero in the narrow model.
restrictions_of <- function(wide, narrow) {
  to_reported <- reporting(wide)
  full <- rownames(to_reported)
  kept <- rownames(reporting(narrow))
  # A shared slope `x` stands for each of the freed slopes `x[1|2]`.
  embedding <- outer(full, kept, "==") | outer(sub("\\[.*", "", full), kept, "==")
  t(MASS::Null(1 * embedding)) %*% to_reported
}

record_direct <- function(restricted, design, cov_type, cov_kwds, ...) {
  model <- c(restricted, ...)
  figures <- list(nested_test = rao_scott(model, restricted, design))
  record("Survey tests", "direct, freed and scale", model, figures,
    fit = list(cov_type = cov_type, cov_kwds = cov_kwds), restricted = restricted
  )
}

stratified <- list(strata = "stratum", psu = "unit")
for (link in c("logit", "probit")) {
  weighted <- model_of("anes96", link, sampling_weights = "weight")
  # Weak terms, so that the p-values have digits to compare. Age alone has a ratio so near zero
  # that the integration in pFsum gives up its accuracy.
  for (terms in list("logpopul", "educ", c("age", "educ"), c("age", "educ", "logpopul"))) {
    # The last design has only seven units.
    for (design in list(stratified, stratified["psu"], list(psu = "stratum"))) {
      record_regtermtest(weighted, design, terms)
    }
  }
  record_direct(weighted, stratified, "survey", stratified, free_features = "educ")
  record_direct(weighted, stratified, "survey", stratified, scale = "~ educ + age")
  record_direct(model_of("soup", link), list(psu = "RESP"), "cluster", list(groups = "RESP"),
    free_features = FREED[["soup"]]
  )
}
store("survey_tests", c("ordinal", "survey", "CompQuadForm", "numDeriv"))
