# What every script shares. They run from this folder, with the path of anes96 as their argument.
#
# A model is a list of ordstat's options with `data` and `formula`. It is stored beside its
# figures, so Python fits whatever is declared here.

library(ordinal)

DATA <- list(
  wine = wine, soup = soup, housing = MASS::housing,
  anes96 = transform(read.csv(commandArgs(TRUE)[1]), PID = ordered(PID))
)
MODELS <- list(
  wine = list(data = "wine", formula = "rating ~ temp + contact"),
  soup = list(data = "soup", formula = "SURENESS ~ PROD + DAY + SOUPTYPE + GENDER"),
  housing = list(data = "housing", formula = "Sat ~ Infl + Type + Cont", freq_weights = "Freq"),
  anes96 = list(data = "anes96", formula = "PID ~ selfLR + age + educ + income + logpopul")
)
FREED <- c(wine = "contact", soup = "DAY", housing = "Cont", anes96 = "selfLR")
SCALE <- c(wine = "~ temp", soup = "~ PROD", housing = "~ Infl", anes96 = "~ educ")

model_of <- function(data, link = "logit", ...) {
  modifyList(c(MODELS[[data]], link = link), list(...))
}

response_of <- function(model) DATA[[model$data]][[all.vars(as.formula(model$formula))[1]]]

weights_of <- function(model) {
  data <- DATA[[model$data]]
  column <- c(model$freq_weights, model$sampling_weights)
  if (is.null(column)) rep(1, nrow(data)) else data[[column]]
}

terms_of <- function(model) labels(terms(as.formula(model$formula)))

# A few rows, spread through the data.
rows_of <- function(model) round(seq(1, nrow(DATA[[model$data]]), length.out = 5))

new_rows <- function(model) {
  DATA[[model$data]][rows_of(model), all.vars(as.formula(model$formula))[-1]]
}

fit_clm <- function(model, rows = TRUE) {
  formula <- as.formula(model$formula)
  shared <- setdiff(terms_of(model), model$free_features)
  arguments <- list(
    formula = reformulate(shared, formula[[2]]), data = DATA[[model$data]][rows, ],
    link = model$link, gradTol = 1e-9, relTol = 1e-9, convergence = "silent"
  )
  if (any(weights_of(model) != 1)) arguments$weights <- weights_of(model)[rows]
  if (!is.null(model$free_features)) arguments$nominal <- reformulate(model$free_features)
  if (!is.null(model$scale)) arguments$scale <- as.formula(model$scale)
  arguments$threshold <- model$threshold_structure
  do.call("clm", arguments)
}

# clm's code for cut points that are out of order in some row.
crosses <- function(fit) -3 %in% fit$convergence$code

# The matrix that takes clm's coefficients to ordstat's parameters: shared slopes, freed slopes
# by cut with the opposite sign, scale terms, and cut points written out in full.
reporting <- function(fit) {
  pattern <- fit$tJac
  cuts <- rownames(pattern)
  freed <- rownames(fit$alpha.mat)[-1]
  part <- rep(
    c("cuts", "freed", "shared", "scale"),
    c(ncol(pattern) * c(1, length(freed)), length(fit$beta), length(fit$zeta))
  )
  pick <- function(name) diag(length(part))[part == name, , drop = FALSE]
  matrix <- rbind(
    pick("shared"), -kronecker(diag(length(freed)), pattern) %*% pick("freed"),
    pick("scale"), pattern %*% pick("cuts")
  )
  rownames(matrix) <- c(
    names(fit$beta), sprintf("%s[%s]", rep(freed, each = length(cuts)), cuts),
    sprintf("scale[%s]", names(fit$zeta)), sprintf("cut[%s]", cuts)
  )
  matrix
}

reported <- function(fit, coefficients = coef(fit)) drop(reporting(fit) %*% coefficients)

delta_errors <- function(jacobian, covariance) sqrt(rowSums((jacobian %*% covariance) * jacobian))

by_row <- function(matrix) lapply(asplit(matrix, 1), as.vector)

CASES <- list()

# Keep one source's figures for a model. `...` are further fields of validation.agreement.cases.Case.
record <- function(topic, source, model, figures, ...) {
  figures <- lapply(figures, function(each) if (is.null(names(each))) each else as.list(each))
  case <- list(topic = topic, source = source, model = model, figures = figures, ...)
  CASES[[length(CASES) + 1]] <<- case
}

store <- function(name, packages) {
  json <- function(value) jsonlite::toJSON(value, auto_unbox = TRUE, digits = I(13), na = "null")
  versions <- lapply(setNames(nm = packages), function(each) format(packageVersion(each)))
  writeLines(
    c(
      sprintf('{"versions":%s,"cases":[', json(c(R = format(getRversion()), versions))),
      paste(vapply(CASES, json, ""), collapse = ",\n"), "]}"
    ),
    file.path("..", "reference", paste0(name, ".json"))
  )
}
