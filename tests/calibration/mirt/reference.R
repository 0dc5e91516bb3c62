# Writes responses.csv (simulated) and reference.json, which test_against_mirt.py reads.
# Run in this folder, with R's mirt and jsonlite: Rscript reference.R
suppressMessages({ library(mirt); library(jsonlite) })
set.seed(2026)
n_items <- 12
truth <- data.frame(a = round(rlnorm(n_items, 0.3, 0.3), 2), d = round(rnorm(n_items), 2), c = round(runif(n_items, 0.05, 0.25), 2))
answers <- simdata(truth$a, truth$d, 600, itemtype = "dich", guess = truth$c)
answers[sample(length(answers), 300)] <- NA
answers[1, ] <- 0
answers[2, ] <- 1
colnames(answers) <- paste0("q", seq_len(n_items))
write.csv(answers, "responses.csv", row.names = FALSE, na = "", quote = FALSE)

fit <- function(model, type, ...) mirt(answers, model, type, quadpts = 61, verbose = FALSE, technical = list(theta_lim = c(-6, 6), NCYCLES = 20000), ...)
describe <- function(model) {
  items <- coef(model, IRTpars = TRUE, printSE = TRUE)[seq_len(n_items)]
  pick <- function(row, column) unname(sapply(items, function(item) item[row, column]))
  list(a = pick(1, "a"), b = pick(1, "b"), se_a = pick(2, "a"), se_b = pick(2, "b"), log_likelihood = extract.mirt(model, "logLik"))
}
shared_slope <- mirt.model(sprintf("F = 1-%d\nCONSTRAIN = (1-%d, a1)", n_items, n_items))

values <- fit(1, "3PL", pars = "values")
for (name in c("a1", "d", "g")) values$value[values$name == name] <- truth[[c(a1 = "a", d = "d", g = "c")[name]]]
fixed <- fit(1, "3PL", pars = values, TOL = NaN)
scores <- function(method) {
  table <- fscores(fixed, method = method, full.scores.SE = TRUE, quadpts = 61, theta_lim = c(-6, 6))[1:60, ]
  list(theta = unname(table[, 1]), se = unname(table[, 2]))
}

write_json(list(
  mirt = as.character(packageVersion("mirt")),
  `1pl` = describe(fit(shared_slope, "2PL", TOL = 1e-8, SE = TRUE)),
  `2pl` = describe(fit(1, "2PL", TOL = 1e-8, SE = TRUE)),
  `3pl` = list(a = truth$a, b = -truth$d / truth$a, c = truth$c, log_likelihood = extract.mirt(fixed, "logLik"),
               eap = scores("EAP"), map = scores("MAP"), wle = scores("WLE"))
), "reference.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
