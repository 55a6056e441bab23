# Times one job in R: reads data.csv and model.txt, and writes answer.json.
task <- sub("[.].*", "", commandArgs(trailingOnly = TRUE)[1])  # less any size
method <- commandArgs(trailingOnly = TRUE)[2]
data <- read.csv("data.csv")
syntax <- paste(readLines("model.txt"), collapse = "\n")
set.seed(1)

# The shortest of up to nine runs within about 20 seconds. R's first runs are slow, as it compiles.
timed <- function(job, read) {
  times <- c()
  while (length(times) < 9 && sum(times) < 20) {
    times <- c(times, system.time(result <- job())[["elapsed"]])
  }
  c(list(seconds = min(times)), read(result))
}

item_parameters <- function(items) list(
  slopes = unname(items[, "a1"]),
  intercepts = unname(items[, startsWith(colnames(items), "d"), drop = FALSE])
)

item_response <- function() {
  library(mirt)
  if (task == "multigroup") {
    return(timed(
      function() multipleGroup(
        data[names(data) != "group"], 1, group = factor(data$group), verbose = FALSE,
        invariance = c("slopes", "intercepts", "free_means", "free_var")
      ),
      function(fit) {
        groups <- unname(coef(fit, simplify = TRUE))
        c(item_parameters(groups[[1]]$items), list(
          means = sapply(groups, function(g) g$means[[1]]),
          variances = sapply(groups, function(g) g$cov[[1]])
        ))
      }
    ))
  }
  if (task == "latent") {
    given <- names(data) %in% c("age", "gender")
    return(timed(
      function() mirt(
        data[!given], 1, covdata = data[given], formula = ~ age + gender, SE = TRUE, verbose = FALSE
      ),
      function(fit) list(loglik = extract.mirt(fit, "logLik"))
    ))
  }
  if (task == "eap") {
    fit <- mirt(data, 1, verbose = FALSE)
    return(timed(function() fscores(fit, full.scores.SE = TRUE), function(s) list(scores = s[, 1])))
  }
  if (task == "five_graded") {
    factors <- sprintf("F%d = %d-%d", 1:5, 5 * (1:5) - 4, 5 * (1:5))
    model <- mirt.model(paste(c(factors, "COV = F1*F2*F3*F4*F5"), collapse = "\n"))
    return(timed(
      function() mirt(data, model, "graded", method = method, SE = TRUE, verbose = FALSE),
      function(fit) {
        estimates <- coef(fit, simplify = TRUE)
        cov <- unname(estimates$cov)
        cov[upper.tri(cov)] <- t(cov)[upper.tri(cov)]
        list(
          slopes = unname(estimates$items[, paste0("a", 1:5)]), cov = cov,
          intercepts = item_parameters(estimates$items)$intercepts
        )
      }
    ))
  }
  if (task == "gpcm") {
    return(timed(function() mirt(data, 1, "gpcm", SE = TRUE, verbose = FALSE), function(fit) {
      items <- item_parameters(coef(fit, simplify = TRUE)$items)
      list(slopes = items$slopes, intercepts = t(diff(t(items$intercepts))))
    }))
  }
  if (task == "threepl") {
    model <- sprintf("F = 1-%d\nPRIOR = (1-%d, g, norm, -1.4, 1)", ncol(data), ncol(data))
    return(timed(function() mirt(data, model, "3PL", SE = TRUE, verbose = FALSE), function(fit) {
      items <- coef(fit, simplify = TRUE)$items
      c(item_parameters(items), list(guessing = unname(items[, "g"])))
    }))
  }
  timed(
    function() mirt(data, 1, SE = TRUE, verbose = FALSE),
    function(fit) item_parameters(coef(fit, simplify = TRUE)$items)
  )
}

factor_analysis <- function() {
  library(lavaan)
  fit <- function() {
    # Keep each first item as its factor's marker, so that the scores share our scale.
    if (!task %in% c("wlsmv", "map")) return(sem(syntax, data, bad.marker.crit = 0))
    cfa(syntax, data, ordered = TRUE, parameterization = "theta", bad.marker.crit = 0)
  }
  if (task != "map") {
    return(timed(fit, function(fit) list(chisq = fitMeasures(fit, "chisq")[[1]])))
  }
  fitted <- fit()
  timed(function() lavPredict(fitted), function(scores) list(scores = unname(unclass(scores))))
}

moderation <- function() {
  library(regDIF)
  is_item <- startsWith(names(data), "q")
  given <- model.matrix(~ ., data[!is_item])[, -1]
  timed(
    function() regDIF(data[is_item], given),
    function(path) list(scores = unname(path$eap$scores[, which.min(path$bic)]))
  )
}

trees <- function() {
  library(lavaan)
  library(semtree)
  for (name in names(data)) {
    if (startsWith(name, "cat")) data[[name]] <- factor(data[[name]])
    if (startsWith(name, "ord")) data[[name]] <- ordered(data[[name]])
  }
  model <- cfa(syntax, data, meanstructure = TRUE)
  control <- semtree_control(
    method = "score", min.N = 400, min.bucket = 200, progress.bar = FALSE,
    bonferroni = task == "tree", mtry = if (task == "tree") NA else 2
  )
  n_trees <- if (task == "tree") 1 else 6
  seconds <- system.time(grown <- replicate(n_trees, semtree(model, data, control), FALSE))
  list(seconds = seconds[["elapsed"]] / n_trees, leaves = lapply(grown, traverse, dataset = data))
}

item_fit <- function() {
  library(mirt)
  fit <- mirt(data, 1, verbose = FALSE)
  below <- function(table) abs(table[lower.tri(table)])
  job <- switch(
    task,
    item_fit = function() itemfit(fit)$S_X2,
    local_dependence = function() {
      residuals(fit, type = "Q3", verbose = FALSE)
      below(residuals(fit, type = "LD", verbose = FALSE))
    },
    person_fit = function() personfit(fit)$Zh,
    function() fscores(fit, method = "EAPsum", full.scores = FALSE, verbose = FALSE)[[2]]
  )
  timed(job, function(figures) list(figures = figures))
}

ladder <- function() {
  library(semTools)
  kinds <- c("thresholds", "loadings", "intercepts", "residuals")
  rung <- function(k) {
    equal <- if (k) kinds[1:k] else ""
    across <- list(group = "group", group.equal = equal)
    if (task == "waves") across <- list(longFacNames = list(t = c("t1", "t2")), long.equal = equal)
    do.call(measEq.syntax, c(across, list(
      configural.model = syntax, data = data, ordered = setdiff(names(data), "group"),
      parameterization = "theta", return.fit = TRUE
    )))
  }
  timed(function() {
    fits <- lapply(0:4, rung)
    sapply(1:4, function(k) lavTestLRT(fits[[k]], fits[[k + 1]], model.names = 1:2)[2, "Chisq diff"])
  }, function(figures) list(figures = figures))
}

traverse <- function(tree, dataset) semtree:::traverse(tree, dataset)
run <- switch(
  task, tree = , random_tree = trees, moderate = moderation,
  item_fit = , local_dependence = , person_fit = , sum_score_table = item_fit,
  groups = , waves = ladder,
  cfa = , wlsmv = , map = , path = , mimic = , mediation = factor_analysis, item_response
)
jsonlite::write_json(run(), "answer.json", auto_unbox = TRUE, digits = NA)
