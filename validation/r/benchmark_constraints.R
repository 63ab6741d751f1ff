# Times one peer on one problem, with standard errors, and prints its least time and first slope.
# Arguments: the peer, a file of doubles (y, then each column), and the number of rows.
arguments <- commandArgs(trailingOnly = TRUE)
values <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), as.integer(arguments[3]))
columns <- paste0("x", seq_len(ncol(values) - 1) - 1)
data <- setNames(as.data.frame(values), c("y", columns))
formula <- reformulate(columns, "y")
if (max(data$y) > 1) data$y <- ordered(data$y)

# The last column's slopes are linear in the cut.
n_cuts <- length(unique(data$y)) - 1
spans <- c(list(diag(n_cuts)), rep(list(matrix(1, n_cuts)), length(columns) - 1), list(cbind(1, 1:n_cuts)))
names(spans) <- c("(Intercept)", columns)

# Each gives the slope of x0 with ordstat's sign.
fit <- switch(arguments[1],
  vglm = function() {
    found <- VGAM::vglm(formula, VGAM::cumulative(), data, constraints = spans)
    VGAM::vcov(found)
    -VGAM::coef(found)[["x0"]]
  },
  logistf = function() coef(logistf::logistf(formula, data, pl = FALSE))[["x0"]],
  brglmFit = function() {
    coef(summary(glm(formula, binomial, data, method = brglm2::brglmFit, type = "AS_mean")))["x0", 1]
  },
  bracl = function() {
    -coef(summary(brglm2::bracl(formula, data, parallel = TRUE, type = "AS_mean")))["x0", 1]
  }
)
# Loading a package is no part of a fit.
invisible(loadNamespace(switch(arguments[1], vglm = "VGAM", logistf = "logistf", "brglm2")))
seconds <- c()
while (sum(seconds) < 2) {
  start <- Sys.time()
  slope <- fit()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(format(c(min(seconds), slope), digits = 17), "\n")
