# Takes the CPU time of one table in R: reads data.csv and model.txt, and writes answer.json.
suppressMessages(library(semTools))
task <- commandArgs(trailingOnly = TRUE)[1]
data <- read.csv("data.csv")
syntax <- paste(readLines("model.txt"), collapse = "\n")
gaps <- if (anyNA(data)) "ml" else "listwise"

numeric_fit <- function(...) cfa(syntax, data, missing = gaps, bad.marker.crit = 0, ...)
job <- switch(task,
  mlr = function() fitMeasures(numeric_fit(estimator = "MLR")),
  indices = {
    fit <- numeric_fit()
    function() modindices(fit)
  },
  omega = {
    fit <- numeric_fit()
    function() compRelSEM(fit, obs.var = FALSE)
  },
  values = {
    fit <- numeric_fit()
    function() plausibleValues(fit, nDraws = 5)
  }
)

# The shortest of up to five runs. R's first runs are slow, as it compiles.
times <- c()
while (length(times) < 5 && sum(times) < 4) times <- c(times, sum(system.time(job())[1:2]))
jsonlite::write_json(list(seconds = min(times)), "answer.json", auto_unbox = TRUE, digits = NA)
