# Writes the other files in this folder: Rscript reference.R, with mirt 1.46.1.
library(mirt)
set.seed(1)
n <- 600
k <- 16
# A weak second ability, so that there is some misfit to measure.
slopes <- cbind(runif(k, 1, 3), rep(c(0.9, 0), each = k / 2))
x <- simdata(slopes, rnorm(k), n, "3PL", guess = 0.15)
colnames(x) <- paste0("q", seq_len(k))
writeLines(apply(x, 1, paste, collapse = ""), "responses.txt")

specifications <- list(
  "1pl" = sprintf("F = 1-%d\nCONSTRAIN = (1-%d, a1)", k, k),
  "2pl" = sprintf("F = 1-%d", k),
  "3pl" = sprintf("F = 1-%d\nPRIOR = (1-%d, g, norm, -2, 1.5)", k, k)
)
fit_statistics <- function(fit, model) {
  m <- M2(fit, quadpts = 161, CI = 0.95, calcNull = FALSE)
  data.frame(
    model, m2 = m$M2, df = m$df, p = m$p, rmsea = m$RMSEA, low = m$RMSEA_2.5, high = m$RMSEA_97.5, srmsr = m$SRMSR
  )
}
items <- statistics <- NULL
for (model in names(specifications)) {
  fit <- mirt(x, specifications[[model]], if (model == "3pl") "3PL" else "2PL", TOL = 1e-6, verbose = FALSE)
  p <- coef(fit, IRTpars = TRUE, simplify = TRUE)$items
  items <- rbind(items, data.frame(model, item = rownames(p), a = p[, "a"], b = p[, "b"], c = p[, "g"]))
  statistics <- rbind(statistics, fit_statistics(fit, model))
}

# mirt's M2 differentiates a 3PL item as if it had no floor. Repeat it with the exact derivatives,
# each up to a constant factor, which M2 does not depend on.
assignInNamespace("dP", function(x, Theta) {
  s <- plogis(x@par[1] * Theta + x@par[2])
  cbind(Theta * s * (1 - s), s * (1 - s), 1 - s, 0)
}, "mirt")
statistics <- rbind(statistics, fit_statistics(fit, "3pl exact"))
write.csv(items, "items.csv", row.names = FALSE, quote = FALSE)
write.csv(statistics, "m2.csv", row.names = FALSE, quote = FALSE)

# Yen's Q3 for the 3PL, at EAP abilities.
q3 <- residuals(fit, type = "Q3", Theta = fscores(fit, method = "EAP", quadpts = 301), verbose = FALSE)
write.csv(round(unclass(q3), 6), "q3.csv", quote = FALSE)
