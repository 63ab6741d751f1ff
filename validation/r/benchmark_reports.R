# Times R's report figures on one clm fit. Arguments: a CSV file with y and the columns.
frame <- read.csv(commandArgs(trailingOnly = TRUE)[1])
frame$y <- factor(frame$y, ordered = TRUE)
formula <- reformulate(setdiff(names(frame), "y"), "y")
model <- do.call(ordinal::clm, list(formula, data = quote(frame)))
invisible(loadNamespace("marginaleffects"))

seconds <- function(job) system.time(job)[["elapsed"]]
cat(
  seconds(marginaleffects::avg_slopes(model)),
  seconds(confint(model)),
  seconds(ordinal::nominal_test(model)),
  "\n"
)
