# Somers' D by rms, and Lipsitz's and Fagerland and Hosmer's tests from VGAM's fits.
# The argument is the path of anes96.

suppressMessages({
  library(rms)
  library(VGAM)
})

anes <- transform(read.csv(commandArgs(TRUE)[1]), y = ordered(PID), copies = TVnews + 1)
control <- vglm.control(epsilon = 1e-12, maxit = 100)

tests_of_fit <- function(family) {
  fit <- vglm(y ~ selfLR + age + educ, family, anes, control = control)
  p <- fitted(fit)
  score <- round(drop(p %*% seq_len(ncol(p))), 10)
  anes$group <- factor(floor(10 * (rank(score) - 0.5) / nrow(anes)))
  wider <- vglm(y ~ selfLR + age + educ + group, family, anes, control = control)
  expected <- rowsum(p, anes$group)
  pearson <- sum((table(anes$group, anes$y) - expected)^2 / expected)
  ratio <- 2 * (logLik(wider) - logLik(fit))
  df <- (10 - 2) * (ncol(p) - 1) + ncol(p) - 2
  c(ratio, pchisq(ratio, 9, lower.tail = FALSE), pearson, pchisq(pearson, df, lower.tail = FALSE))
}

dxy <- function(formula, copies = 1) {
  rows <- anes[rep(seq_len(nrow(anes)), copies * rep(1, nrow(anes))), ]
  orm(formula, data = rows, eps = 1e-10)$stats["Dxy"]
}

figures <- list(
  cumulative_link = tests_of_fit(cumulative(parallel = TRUE)),
  continuation_ratio = tests_of_fit(sratio(parallel = TRUE)),
  backward_continuation_ratio = tests_of_fit(cratio(parallel = TRUE, reverse = TRUE)),
  adjacent_category = tests_of_fit(acat(parallel = TRUE, reverse = TRUE)),
  somers_d = c(
    dxy(PID ~ selfLR + age + educ), dxy(PID ~ selfLR), dxy(age ~ selfLR + educ),
    dxy(PID ~ selfLR + age + educ, anes$copies)
  )
)
lists <- sapply(figures, function(each) paste(sprintf("%.12g", each), collapse = ", "))
lines <- paste0('"', names(lists), '": [', lists, "]", collapse = ",\n")
cat("{\n", lines, "\n}\n", sep = "", file = "../reference/goodness_of_fit.json")
