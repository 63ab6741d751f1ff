# Average marginal effects and average predictions.

source("common.R")
source("direct.R")

setting <- function(data, variable, values) {
  data[[variable]][] <- values
  data
}

# A function from ordstat's parameters to the weighted mean probability of each level.
average_function <- function(model, data) {
  probabilities <- probability_function(model, data)
  shares <- proportions(weights_of(model))
  function(params) drop(shares %*% probabilities(params))
}

# For each effect, a function of the parameters: a central difference, or a change from the base.
effect_functions <- function(model) {
  data <- DATA[[model$data]]
  change <- function(variable, from, to, width = 1) {
    low <- average_function(model, setting(data, variable, from))
    high <- average_function(model, setting(data, variable, to))
    force(width)
    function(params) (high(params) - low(params)) / width
  }
  effects <- list()
  for (variable in all.vars(as.formula(model$formula))[-1]) {
    values <- data[[variable]]
    if (is.factor(values)) {
      for (level in levels(values)[-1]) {
        effects[[paste0(variable, level)]] <- change(variable, levels(values)[1], level)
      }
    } else {
      step <- 1e-4 * sd(values)
      effects[[variable]] <- change(variable, values - step, values + step, 2 * step)
    }
  }
  effects
}

record_direct <- function(model) {
  fit <- fit_clm(model)
  effects <- effect_functions(model)
  errors <- function(effect) {
    of_coefficients <- function(coefficients) effect(reported(fit, coefficients))
    delta_errors(jacobian_of(of_coefficients, coef(fit), vcov(fit)), vcov(fit))
  }
  figures <- list(
    effects = lapply(effects, function(effect) effect(reported(fit))),
    effect_errors = lapply(effects, errors)
  )
  record("Marginal effects", "direct", model, figures)
}

record_marginaleffects <- function(model, at) {
  fit <- fit_clm(model)
  run <- function(verb, ...) {
    verb(fit, newdata = DATA[[model$data]], wts = weights_of(model), ...)
  }
  figures <- function(slopes) {
    category <- ifelse(slopes$contrast == "dY/dX", "", sub(" - .*", "", slopes$contrast))
    by_effect <- function(values) split(values, paste0(slopes$term, category))
    list(effects = by_effect(slopes$estimate), effect_errors = by_effect(slopes$std.error))
  }
  # By default, its errors come from forward differences.
  default <- figures(run(marginaleffects::avg_slopes))
  record("Marginal effects", "avg_slopes, defaults", model, default, approximate = TRUE)
  refined <- figures(run(marginaleffects::avg_slopes, numderiv = RICHARDSON))
  record("Marginal effects", "avg_slopes", model, refined)
  averages <- run(marginaleffects::avg_predictions, variables = at, numderiv = RICHARDSON)
  by_value <- function(values) do.call(rbind, split(values, averages[[names(at)]]))
  figures <- list(
    average_probabilities = by_value(averages$estimate),
    average_errors = by_value(averages$std.error)
  )
  record("Marginal effects", "avg_predictions", model, figures, at = at)
}

RICHARDSON <- list("richardson", d = 1e-2)
AT <- list(
  wine = list(temp = c("cold", "warm")), soup = list(PROD = c("Ref", "Test")),
  housing = list(Cont = c("Low", "High")), anes96 = list(age = c(30, 60))
)
CURVED <- "PID ~ selfLR + age + I(age^2) + educ + age:educ"

for (data in names(MODELS)) {
  record_marginaleffects(model_of(data), AT[[data]])
  record_direct(model_of(data, "probit", free_features = FREED[[data]], scale = SCALE[[data]]))
}
record_marginaleffects(model_of("anes96", "probit", formula = CURVED), AT$anes96)
record_direct(model_of("anes96", formula = CURVED, free_features = "selfLR", scale = "~ age"))
store("effects", c("ordinal", "marginaleffects", "numDeriv"))
