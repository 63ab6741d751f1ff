# Times one mixed model with its standard errors, on a data set that R ships.
# Arguments: "clmm" or "glmmTMB", the data set, the formula, and a CSV file to write the data to.
# Prints the least time and the log-likelihood. glmmTMB gets the outcome cut to two levels.
arguments <- commandArgs(trailingOnly = TRUE)
package <- if (arguments[2] == "soup") "ordinal" else "lme4"
data <- get(data(list = arguments[2], package = package))
write.csv(data, arguments[4], row.names = FALSE)

formula <- as.formula(arguments[3])
response <- all.vars(formula)[1]
levels <- ordered(data[[response]])
if (arguments[1] == "clmm") {
  suppressPackageStartupMessages(library(ordinal))
  data[[response]] <- levels
  run <- function() clmm(formula, data = data)
} else {
  suppressPackageStartupMessages(library(glmmTMB))
  data[[response]] <- as.integer(levels) > median(as.integer(levels))
  run <- function() glmmTMB(formula, data, family = binomial)
}

seconds <- c()
while (sum(seconds) < 10) {
  seconds <- c(seconds, system.time(vcov(fit <- run()))[["elapsed"]])
}
cat(format(c(min(seconds), logLik(fit)), digits = 17), "\n")
