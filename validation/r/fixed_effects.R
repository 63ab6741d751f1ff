# The blow-up-and-cluster estimator, by survival::clogit on a copy of a panel for each cut.
# The argument is a CSV file, and the figures are printed as JSON.
#
# The exact method takes no weights, so a group is repeated `copies` times. It has no robust
# variance either, so a cluster's score is the central difference of clogit's own log-likelihood.

library(survival)

panel <- read.csv(commandArgs(TRUE)[1])
panel <- cbind(panel[rep(seq_len(nrow(panel)), panel$copies), ], copy = sequence(panel$copies))
stacked <- do.call(rbind, lapply(head(sort(unique(panel$y)), -1), function(cut) {
  transform(panel, above = as.integer(y > cut), stratum = paste(id, copy, cut))
}))
stacked <- stacked[ave(stacked$above, stacked$stratum, FUN = function(d) length(unique(d))) > 1, ]

fit <- clogit(
  above ~ x + z + treated + offset(exposure) + strata(stratum), stacked,
  method = "exact", control = coxph.control(eps = 1e-11, toler.chol = 1e-13)
)

loglike <- function(rows, slopes) {
  rows$eta <- drop(as.matrix(rows[names(slopes)]) %*% slopes) + rows$exposure
  at_one <- clogit(above ~ eta + strata(stratum), rows, method = "exact", init = 1, iter.max = 0)
  at_one$loglik[1]
}
scores <- sapply(split(stacked, stacked$cluster), function(rows) {
  apply(1e-5 * diag(3), 1, function(step) {
    (loglike(rows, coef(fit) + step) - loglike(rows, coef(fit) - step)) / 2e-5
  })
})
n_clusters <- ncol(scores)

figures <- list(
  params = coef(fit), llf = fit$loglik[2], llnull = fit$loglik[1], inverse_hessian = vcov(fit),
  cov = n_clusters / (n_clusters - 1) * tcrossprod(vcov(fit) %*% scores), n_clusters = n_clusters
)
lists <- sapply(figures, function(each) paste(sprintf("%.12g", each), collapse = ", "))
cat("{", paste0('"', names(lists), '": [', lists, "]", collapse = ", "), "}\n")
