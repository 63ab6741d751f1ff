# glmnet's paths and cross-validation for two levels, on anes96's vote.
library(glmnet)

anes <- read.csv(commandArgs(TRUE)[1])
columns <- c("logpopul", "TVnews", "selfLR", "ClinLR", "DoleLR", "age", "educ", "income")
x <- as.matrix(anes[columns])
lambda <- c(0.2, 0.1, 0.03, 0.01, 0.003)
folds <- seq_len(nrow(x)) %% 4 + 1

# glmnet rescales the penalty factors to a mean of 1, which these have already.
factors <- c(0, 2, 1, 0.5, 1.5, 1, 1, 1)
cases <- list(
  lasso = list(l1_ratio = 1, standardize = TRUE),
  raw_lasso = list(l1_ratio = 1, standardize = FALSE),
  elastic_net = list(l1_ratio = 0.4, standardize = TRUE),
  ridge = list(l1_ratio = 0, standardize = TRUE, penalty_weights = factors),
  weighted = list(
    l1_ratio = 0.7, standardize = TRUE, penalty_weights = factors,
    freq_weights = "educ", offset = "PID"
  )
)

run <- function(case) {
  arguments <- list(
    x = x, y = anes$vote, family = "binomial", alpha = case$l1_ratio,
    standardize = case$standardize, control = list(thresh = 1e-20, maxit = 1e7)
  )
  arguments$penalty.factor <- case$penalty_weights
  if (!is.null(case$freq_weights)) arguments$weights <- anes[[case$freq_weights]]
  if (!is.null(case$offset)) arguments$offset <- anes[[case$offset]]
  validated <- do.call(cv.glmnet, c(arguments, list(lambda = lambda, foldid = folds)))
  fit <- validated$glmnet.fit
  list(
    options = case, slopes = t(unname(as.matrix(fit$beta))), intercepts = unname(fit$a0),
    cv_loss = validated$cvm / 2, cv_se = validated$cvsd / 2,
    lambda_min = validated$lambda.min, lambda_1se = validated$lambda.1se,
    lambda_max = do.call(glmnet, arguments)$lambda[1]
  )
}

stored <- list(
  glmnet = as.character(packageVersion("glmnet")), columns = columns, lambda = lambda,
  cases = lapply(cases, run)
)
jsonlite::write_json(stored, "../reference/elastic_net.json", digits = 12, auto_unbox = TRUE)
