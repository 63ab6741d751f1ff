# Times one R peer on one problem: from the data in memory to estimates with standard errors.
# Arguments: the peer, a file of doubles (y, then each column), rows, columns, freed, repeats.
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
sizes <- as.integer(arguments[3:6])
values <- matrix(readBin(arguments[2], "double", sizes[1] * (sizes[2] + 1)), sizes[1])
x <- values[, -1, drop = FALSE]
colnames(x) <- paste0("x", seq_len(sizes[2]))
frame <- data.frame(y = factor(values[, 1], ordered = TRUE), x)
freed <- tail(colnames(x), sizes[3])
shared <- setdiff(colnames(x), freed)
formula <- reformulate(shared, "y")

fit_vgam <- function(family) {
  model <- VGAM::vglm(reformulate(colnames(x), "y"), family, data = frame)
  list(VGAM::coefvlm(model), VGAM::vcovvlm(model))
}

fit <- switch(peer,
  clm = function() {
    model <- if (length(freed)) {
      ordinal::clm(formula, nominal = reformulate(freed), data = frame)
    } else {
      ordinal::clm(formula, data = frame)
    }
    list(coef(model), vcov(model))
  },
  orm.fit = function() {
    model <- rms::orm.fit(x, values[, 1], compstats = FALSE)
    list(coef(model), rms::infoMxop(model$info.matrix, i = "x"))
  },
  polr = function() {
    model <- MASS::polr(formula, data = frame, Hess = TRUE)
    list(coef(model), vcov(model))
  },
  VGAM = function() {
    parallel <- if (length(freed)) reformulate(c("1", freed), FALSE) else TRUE
    family <- VGAM::cumulative(parallel = parallel, reverse = TRUE)
    fit_vgam(family)
  },
  # In these directions the slopes have ordstat's sign.
  cratio = function() fit_vgam(VGAM::cratio(parallel = TRUE)),
  sratio = function() fit_vgam(VGAM::sratio(parallel = TRUE, reverse = TRUE)),
  acat = function() fit_vgam(VGAM::acat(parallel = TRUE))
)

package <- switch(peer, clm = "ordinal", orm.fit = "rms", polr = "MASS", "VGAM")
invisible(loadNamespace(package))
seconds <- Inf
began <- Sys.time()
for (i in seq_len(sizes[4])) {
  start <- Sys.time()
  result <- fit()
  seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
  if (as.numeric(Sys.time() - began, units = "secs") > 3) break
}
cat(format(c(seconds, result[[1]][shared]), digits = 17), "\n")
