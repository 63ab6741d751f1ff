# Export R's example data, so that Python can fit the same rows without R.

folder <- file.path("..", "reference", "data")
sets <- list(
  wine = ordinal::wine[c("rating", "temp", "contact", "judge")],
  soup = ordinal::soup[c("SURENESS", "PROD", "DAY", "SOUPTYPE", "GENDER", "RESP")],
  housing = MASS::housing
)
for (name in names(sets)) {
  write.csv(sets[[name]], file.path(folder, paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}

# CSV loses the order of a factor's levels. Numbered levels sort by themselves.
is_worded <- function(column) is.factor(column) && !all(grepl("^[0-9]+$", levels(column)))
worded_levels <- lapply(sets, function(set) lapply(Filter(is_worded, set), levels))
jsonlite::write_json(worded_levels, file.path(folder, "levels.json"), pretty = TRUE)
