# Times glmnet's lasso path of 20 values, down to 1% of the largest, for two levels.
# Arguments: a file of doubles (y, then each column), and the number of rows.
suppressMessages(library(glmnet))

arguments <- commandArgs(trailingOnly = TRUE)
values <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
x <- values[, -1]

seconds <- replicate(15, system.time(
  fit <<- glmnet(x, values[, 1], "binomial", nlambda = 20, lambda.min.ratio = 0.01)
)[["elapsed"]])
cat(format(c(min(seconds), fit$lambda), digits = 17), "\n")
