# Times survey::svyolr with successive-difference replicates, and prints its standard errors.
# Arguments: a file of doubles (y, the weight, the columns, then 80 replicates), and the rows.
suppressMessages(library(survey))

arguments <- commandArgs(trailingOnly = TRUE)
values <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
columns <- paste0("x", seq_len(ncol(values) - 82))
data <- setNames(as.data.frame(values[, seq_len(ncol(values) - 80)]), c("y", "weight", columns))

seconds <- system.time({
  design <- svrepdesign(
    data = data, weights = ~weight, repweights = values[, ncol(values) - 79:0],
    type = "successive-difference", mse = TRUE
  )
  fit <- svyolr(reformulate(columns, "ordered(y)"), design)
})[["elapsed"]]
cat(format(c(seconds, SE(fit)), digits = 17), "\n")
