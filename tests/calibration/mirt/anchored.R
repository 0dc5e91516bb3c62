# Writes later_responses.csv (simulated) and anchored.json, which test_against_mirt.py reads.
# Run in this folder, with R's mirt and jsonlite: Rscript anchored.R
suppressMessages({ library(mirt); library(jsonlite) })
set.seed(2027)
a <- round(rlnorm(16, 0.3, 0.3), 2)
d <- round(rnorm(16, -0.3), 2)
names <- paste0("q", 1:16)
earlier <- simdata(a[1:12], d[1:12], 1000, itemtype = "dich")
later <- simdata(a, d, itemtype = "dich", Theta = matrix(rnorm(600, 0.8, 1.2)))
colnames(earlier) <- names[1:12]
colnames(later) <- names
later[, 1:2] <- NA
write.csv(later, "later_responses.csv", row.names = FALSE, na = "", quote = FALSE)
curves <- function(model) as.list(as.data.frame(coef(model, IRTpars = TRUE, simplify = TRUE)$items[, c("a", "b")]))

bank <- mirt(earlier, 1, "2PL", verbose = FALSE)
# fixedCalib estimates the distribution of ability as a histogram, from the earlier and later answers together.
histogram <- fixedCalib(later, 1, bank)

# The same with a normal distribution, and the later answers alone.
values <- mirt(later[, -(1:2)], 1, "2PL", pars = "values")
known <- mod2values(bank)
for (item in names[3:12]) {
  values$value[values$item == item] <- known$value[known$item == item]
  values$est[values$item == item] <- FALSE
}
values$est[values$item == "GROUP"] <- TRUE
normal <- mirt(later[, -(1:2)], 1, "2PL", pars = values, quadpts = 61, TOL = 1e-7, verbose = FALSE, technical = list(theta_lim = c(-6, 6)))
population <- coef(normal, simplify = TRUE)

write_json(list(
  mirt = as.character(packageVersion("mirt")),
  bank = curves(bank),
  fixedCalib = lapply(curves(histogram), tail, 4),
  normal = c(lapply(curves(normal), tail, 4), mean = population$means[[1]], sd = sqrt(population$cov[[1]]),
             log_likelihood = extract.mirt(normal, "logLik"))
), "anchored.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
