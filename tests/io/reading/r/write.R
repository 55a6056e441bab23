# Writes the files in this folder. Needs the package haven.
survey <- data.frame(
  count = c(1L, NA, 3L),
  often = ordered(c("often", "never", NA), c("never", "sometimes", "often")),
  sex = factor(c("m", "f", "m"), c("m", "f")),
  town = c("K\u00f6ln", NA, "Ulm"),
  agrees = c(TRUE, NA, FALSE),
  day = as.Date(c("2024-03-02", NA, "1960-01-01")),
  start = as.POSIXct(c("2024-03-02 10:00", NA, NA), tz = "Europe/Berlin"),
  took = as.difftime(c(1, 25, NA), units = "hours"),
  row.names = c("Ann", "Bob", "Cy")
)
survey$end <- strptime(c("2024-03-02 11:30", NA, NA), "%F %R", "UTC")
survey$z <- scale(1:3)
survey$mood <- haven::labelled_spss(c(2, 9, 1), c(low = 1, high = 2, refused = 9), na_values = 9)
saveRDS(survey, "survey.rds")

first <- data.frame(a = 1:2)
second <- data.frame(a = 3:4)
items <- matrix(c(1L, NA, 0L, 1L), 2, dimnames = list(NULL, c("q1", "q2")))
helper <- function(x) x
save(first, helper, items, file = "one.RData")
save(first, second, file = "two.rda")
saveRDS(data.frame(town = rawToChar(as.raw(c(0xce, 0xec, 0xf1, 0xea)))), "cp1251.rds", version = 2)
