# Writes real_3pl.json: mirt's 3PL, with our priors, on the first 20 items of ATLAS's ARC panel.
# Run in this folder, with R's mirt and jsonlite: Rscript real_3pl.R PATH/TO/response_matrices.zip
suppressMessages({ library(mirt); library(jsonlite) })
panel <- read.csv(unz(commandArgs(TRUE)[1], "response_matrix_tinyarc.csv"), check.names = FALSE)
answers <- panel[, 2:21]
ids <- colnames(answers)
colnames(answers) <- paste0("q", ids)
model <- mirt.model("F = 1-20
                     PRIOR = (1-20, a1, norm, 1, 3), (1-20, d, norm, 0, 7), (1-20, g, norm, -2, 1.5)")
fit <- mirt(answers, model, "3PL", quadpts = 61, TOL = 1e-5, verbose = FALSE, technical = list(theta_lim = c(-6, 6), NCYCLES = 5000))
items <- coef(fit, IRTpars = TRUE, simplify = TRUE)$items
write_json(list(
  mirt = as.character(packageVersion("mirt")), converged = extract.mirt(fit, "converged"), n_models = nrow(answers), items = ids,
  a = unname(items[, "a"]), b = unname(items[, "b"]), c = unname(items[, "g"]), log_likelihood = extract.mirt(fit, "logLik")
), "real_3pl.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
