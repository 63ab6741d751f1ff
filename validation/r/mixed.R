# Mixed models by clmm, clmm2 and glmer. The arguments are a CSV file of simulated pupils, and a file
# with a data set's name and a call on each line. The figures of each are printed as a line of JSON.

suppressPackageStartupMessages({
  library(ordinal)
  library(lme4)
})

arguments <- commandArgs(TRUE)
pupils <- read.csv(arguments[1])
for (name in c("y", "room", "school", "stream", "rater")) pupils[[name]] <- factor(pupils[[name]])
DATA <- list(wine = wine, soup = soup, pupils = pupils)

# Every standard deviation and correlation, in order of size.
random_parameters <- function(covariances) {
  sort(unlist(lapply(covariances, function(v) c(sqrt(diag(v)), cov2cor(v)[lower.tri(v)]))))
}

figures <- function(fit) {
  if (inherits(fit, "clmm2")) {
    slopes <- c(fit$beta, fit$zeta)
    theta <- matrix(fit$Theta, ncol = length(fit$lev) - 1)
    return(list(
      llf = fit$logLik, slopes = slopes, cuts = theta[1, ], freed = -theta[-1, ], random = fit$stDev,
      errors = sqrt(diag(vcov(fit)))[length(fit$Alpha) + seq_along(slopes)]
    ))
  }
  shared <- list(
    llf = logLik(fit), random = random_parameters(VarCorr(fit)), modes = sort(unlist(ranef(fit)))
  )
  errors <- sqrt(diag(as.matrix(vcov(fit))))
  if (inherits(fit, "clmm")) {
    c(shared, list(slopes = fit$beta, cuts = fit$Theta, errors = errors[names(fit$beta)]))
  } else {
    c(shared, list(slopes = fixef(fit)[-1], cuts = -fixef(fit)[1], errors = errors[-1]))
  }
}

for (line in strsplit(readLines(arguments[2]), "\t")) {
  data <- DATA[[line[1]]]
  found <- figures(eval(parse(text = line[2])))
  lists <- sapply(found, function(each) paste(sprintf("%.9g", each), collapse = ", "))
  cat("{", paste0('"', names(lists), '": [', lists, "]", collapse = ", "), "}\n", sep = "")
}
