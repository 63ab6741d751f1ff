# Times survival::clogit on the stacked copies of a panel. Only the fit is timed, not the stacking,
# and its errors are not clustered, which the exact method cannot do.
# Arguments: a file of doubles (y, the group, then each column), and the number of rows.
library(survival)

arguments <- commandArgs(trailingOnly = TRUE)
values <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
columns <- paste0("x", seq_len(ncol(values) - 2))
panel <- setNames(as.data.frame(values), c("y", "id", columns))

cuts <- head(sort(unique(panel$y)), -1)
stacked <- do.call(rbind, lapply(seq_along(cuts), function(k) {
  transform(panel, above = as.integer(y > cuts[k]), stratum = id * length(cuts) + k)
}))
# Copies in which nothing changes would only slow clogit down.
share <- ave(stacked$above, stacked$stratum)
stacked <- stacked[share > 0 & share < 1, ]

formula <- reformulate(c(columns, "strata(stratum)"), "above")
seconds <- c()
while (sum(seconds) < 6) {
  seconds <- c(seconds, system.time(fit <- clogit(formula, stacked, method = "exact"))[["elapsed"]])
}
cat(format(c(min(seconds), coef(fit)), digits = 17), "\n")
