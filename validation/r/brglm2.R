# Mean bias reduction from brglm2: binary models with each link, and adjacent categories.

source("common.R")
source("direct.R")

TOPIC <- "Bias reduction"
CONTROL <- list(type = "AS_mean", epsilon = 1e-12, maxit = 1000, slowit = 0.5, max_step_factor = 1)

# The first 20 rows are separated. The model is of the lower level, as ordstat writes it.
for (n_rows in c(20, 60)) {
  for (link in c("logit", "probit", "cloglog", "cauchit")) {
    model <- list(
      data = "anes96", formula = "vote ~ selfLR + ClinLR + age", link = link, bias_reduction = TRUE,
      subset = 1:n_rows - 1
    )
    data <- DATA$anes96[1:n_rows, ]
    arguments <- list(1 - vote ~ selfLR + ClinLR + age, binomial(link), data, method = brglm2::brglmFit, control = CONTROL)
    if (n_rows == 60) {
      model$freq_weights <- "educ"
      arguments$weights <- data$educ
    }
    # brglmFit does not converge with so wide an offset under a link with a thin tail.
    if (n_rows == 60 && link %in% c("logit", "cauchit")) {
      model$offset <- "logpopul"
      arguments$offset <- -data$logpopul
    }
    fit <- do.call(glm, arguments)
    stopifnot(fit$converged)
    reported <- function(values, sign) c(sign * values[-1], "cut[0|1]" = values[[1]])
    record(TOPIC, "brglmFit", model, list(
      estimates = reported(coef(fit), -1), standard_errors = reported(sqrt(diag(vcov(fit))), 1),
      log_likelihood = as.numeric(logLik(fit))
    ))
  }
}

for (data in c("wine", "housing")) {
  for (parallel in c(TRUE, FALSE)) {
    model <- model_of(data, loss = "adjacent_category", bias_reduction = TRUE)
    if (!parallel) model$free_features <- "all"
    arguments <- list(as.formula(model$formula), DATA[[data]], weights = weights_of(model), parallel = parallel)
    fit <- do.call(brglm2::bracl, c(arguments, list(control = CONTROL)))
    columns <- colnames(columns_of(terms_of(model), DATA[[data]]))
    levels <- levels(response_of(model))
    cuts <- paste0(head(levels, -1), "|", levels[-1])
    slopes <- if (parallel) columns else sprintf("%s[%s]", rep(columns, each = length(cuts)), cuts)
    names <- c(sprintf("cut[%s]", cuts), slopes)
    record(TOPIC, "bracl", model, list(
      estimates = setNames(c(coef(fit)) * ifelse(names %in% slopes, -1, 1), names),
      standard_errors = setNames(sqrt(diag(vcov(fit))), names)
    ))
  }
}
store("brglm2", "brglm2")
