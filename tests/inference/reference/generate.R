# Writes results.json, in which each result stands beside its command, and the tables that the commands read.
# Run `Rscript generate.R` in this directory.
#
# schools.csv holds columns of `apiclus1` and `apistrat` in the survey package: samples of the California
# Department of Education's Academic Performance Index for 2000. ratings.csv is simulated here.
suppressMessages({library(VGAM); library(survey); library(ordinal); library(jsonlite)})
data(wine, package = "ordinal"); data(housing, package = "MASS"); data(api)

columns <- c("api00", "ell", "meals", "stype", "dnum", "pw", "fpc")
schools <- rbind(cbind(sample = "cluster", apiclus1[columns]), cbind(sample = "strata", apistrat[columns]))
schools$api00 <- findInterval(schools$api00, c(550, 650, 750)) + 1
names(schools)[2] <- "band"
schools$pw <- round(schools$pw, 3)
write.csv(schools, "schools.csv", row.names = FALSE, quote = FALSE)
schools$band <- ordered(schools$band)
clustered <- subset(schools, sample == "cluster")
stratified <- subset(schools, sample == "strata")
incomplete <- transform(clustered, ell = ifelse(dnum == 406 | meals > 95, NA, ell))

set.seed(1)
ratings <- data.frame(school = rep(1:12, each = 30), class = rep(1:3, each = 10), rater = sample(15, 360, TRUE),
                      x = round(rnorm(360), 2), arm = sample(c("a", "b"), 360, TRUE))
latent <- with(ratings, x + (arm == "b") + rnorm(12)[school] + rnorm(36, sd = 0.8)[3 * school + class - 3] +
                 rnorm(15, sd = 0.7)[rater] + rlogis(360))
ratings$y <- findInterval(latent, c(-2, -0.7, 0.5, 1.7, 3)) + 1
write.csv(ratings, "ratings.csv", row.names = FALSE, quote = FALSE)
ratings <- transform(ratings, y = ordered(y), school = factor(school), class = factor(class), rater = factor(rater))

tight <- clm.control(gradTol = 1e-11, relTol = 1e-11)
steps <- list(reltol = 1e-16, maxit = 5000, parscale = c(0.02, 0.02, 1, 1, 1), ndeps = rep(1e-5, 5))

refit_clm <- function(w, data) coef(suppressWarnings(clm(band ~ meals, data = cbind(data, w = w / mean(w)), weights = w, control = tight)))

describe_fit <- function(fit) {
  if (inherits(fit, "svrepstat")) return(list(estimates = unname(coef(fit)), errors = unname(SE(fit))))
  if (inherits(fit, "svyolr")) return(list(estimates = c(fit$coefficients, fit$zeta), errors = sqrt(diag(vcov(fit)))))
  estimates <- if (inherits(fit, "clmm2")) head(coef(fit), -1) else coef(fit)
  result <- list(estimates = estimates, errors = sqrt(diag(vcov(fit)))[seq_along(estimates)],
                 log_likelihood = as.numeric(logLik(fit)))
  if (inherits(fit, "clmm")) {
    result$variances <- as.list(sapply(VarCorr(fit), c))
    result$modes <- lapply(ranef(fit), function(modes) modes[[1]])
  }
  if (inherits(fit, "clmm2")) result$variances <- list(judge = unname(fit$stDev)^2)
  result
}

# The survey package has no scale effects or multinomial model. This applies its variance estimator to the
# scores and the Hessian of a log-likelihood, by central differences at its maximum.
linearize <- function(estimates, row_log_likelihoods, design) {
  differentiate <- function(f, at) numDeriv::jacobian(f, at, method.args = list(d = 1e-3))
  weighted <- function(at) weights(design) * row_log_likelihoods(at)
  hessian <- numDeriv::hessian(function(at) sum(weighted(at)), estimates, method.args = list(d = 1e-2))
  influence <- differentiate(weighted, estimates) %*% solve(hessian)
  list(estimates = estimates, errors = sqrt(diag(svyrecvar(influence, design$cluster, design$strata, design$fpc))))
}
linearize_multinomial <- function(design) {
  data <- design$variables
  estimates <- c(t(matrix(coef(vglm(stype ~ ell + meals, multinomial(refLevel = 1), data, weights = pw, epsilon = 1e-13)), 2)))
  linearize(estimates, function(at) {
    scores <- cbind(0, cbind(1, data$ell, data$meals) %*% matrix(at, 3))
    scores[cbind(seq_len(nrow(data)), data$stype)] - log(rowSums(exp(scores)))
  }, design)
}
linearize_scale <- function(design) {
  data <- design$variables
  estimates <- coef(clm(band ~ meals, scale = ~ ell, data = data, weights = pw / mean(pw), control = tight))
  linearize(estimates, function(at) {
    cdf <- function(k) plogis((c(-Inf, at[1:3], Inf)[k] - at[4] * data$meals) / exp(at[5] * data$ell))
    log(cdf(as.integer(data$band) + 1) - cdf(as.integer(data$band)))
  }, design)
}

# Type II Wald statistics as car::Anova defines them: the hypothesis about a term's coefficients that is
# orthogonal, under their covariance, to the one about the interactions that contain it.
test_type_two <- function(fit, terms, interactions) mapply(function(term, interaction) {
  covariance <- vcov(fit)
  hypothesis <- diag(nrow(covariance))[c(term, interaction), , drop = FALSE]
  if (length(interaction)) hypothesis <- t(MASS::Null(hypothesis %*% covariance[, interaction])) %*% hypothesis
  values <- hypothesis %*% coef(fit)
  c(t(values) %*% solve(hypothesis %*% covariance %*% t(hypothesis), values))
}, terms, interactions)

commands <- alist(
  null = clm(rating ~ 1, data = wine, control = tight),
  interaction = clm(rating ~ temp * contact, data = wine, control = tight),
  probit = clm(rating ~ temp + contact, data = wine, link = "probit", control = tight),
  cloglog = clm(rating ~ temp + contact, data = wine, link = "cloglog", control = tight),
  loglog = clm(rating ~ temp + contact, data = wine, link = "loglog", control = tight),
  cauchit = clm(rating ~ temp + contact, data = wine, link = "cauchit", control = tight),
  nominal = clm(rating ~ temp, nominal = ~ contact, data = wine, control = tight),
  scale = clm(rating ~ temp + contact, scale = ~ temp, data = wine, control = tight),
  equidistant = clm(rating ~ temp, nominal = ~ contact, data = wine, threshold = "equidistant", control = tight),
  symmetric_even = clm(rating ~ temp + contact, data = wine, threshold = "symmetric", control = tight),
  symmetric_odd = clm(y ~ x + arm, data = ratings, threshold = "symmetric", control = tight),
  offset = clm(y ~ arm + offset(x), scale = ~ arm, data = ratings, control = tight),
  polynomial = clm(y ~ poly(x, 2) * arm, data = ratings, control = tight),
  frequencies = clm(Sat ~ Infl + Type, nominal = ~ Cont, scale = ~ Infl, data = housing, weights = Freq, link = "probit", control = tight),
  laplace = clmm(rating ~ temp + contact + (1 | judge), data = wine),
  laplace_probit = clmm(rating ~ temp + contact + (1 | judge), data = wine, link = "probit"),
  laplace_cloglog = clmm(rating ~ temp + contact + (1 | judge), data = wine, link = "cloglog"),
  quadrature = clmm(rating ~ temp + contact + (1 | judge), data = wine, nAGQ = 10),
  nested = clmm(y ~ x + arm + (1 | school / class), data = ratings),
  crossed = clmm(y ~ x + arm + (1 | school) + (1 | rater), data = ratings),
  nested_and_crossed = clmm(y ~ x + arm + (1 | school / class) + (1 | rater), data = ratings),
  random_nominal = clmm2(rating ~ temp, nominal = ~ contact, random = judge, data = wine, Hess = TRUE),
  random_scale = clmm2(rating ~ temp + contact, scale = ~ temp, random = judge, data = wine, nAGQ = 10, Hess = TRUE),
  cluster = svyolr(band ~ ell + meals, svydesign(~ dnum, weights = ~ pw, data = clustered), control = steps),
  cluster_population = svyolr(band ~ ell + meals, svydesign(~ dnum, weights = ~ pw, fpc = ~ fpc, data = clustered), control = steps),
  cluster_missing = svyolr(band ~ ell + meals, svydesign(~ dnum, weights = ~ pw, data = incomplete), control = steps),
  weights = svyolr(band ~ ell + meals, svydesign(~ 1, weights = ~ pw, data = stratified), control = steps),
  strata = svyolr(band ~ ell + meals, svydesign(~ 1, strata = ~ stype, weights = ~ pw, fpc = ~ fpc, data = stratified), control = steps),
  cluster_strata = svyolr(band ~ ell + meals, svydesign(~ dnum, strata = ~ stype, weights = ~ pw, nest = TRUE, data = stratified), control = steps),
  jackknife = withReplicates(as.svrepdesign(svydesign(~ dnum, weights = ~ pw, fpc = ~ fpc, data = clustered), mse = TRUE), refit_clm),
  jackknife_strata = withReplicates(as.svrepdesign(svydesign(~ dnum, strata = ~ stype, weights = ~ pw, nest = TRUE, data = stratified), mse = TRUE), refit_clm),
  survey_scale = linearize_scale(svydesign(~ dnum, weights = ~ pw, data = clustered)),
  survey_multinomial = linearize_multinomial(svydesign(~ dnum, weights = ~ pw, data = clustered)),
  spline = as.numeric(logLik(clm(y ~ splines::bs(x, df = 5) + arm, data = ratings, control = tight))),
  drop1 = drop1(clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq), test = "Chisq")$LRT[-1],
  wald_anova = test_type_two(clm(Sat ~ Infl * Type + Cont, data = housing, weights = Freq, control = tight), list(3:4, 5:7, 8, 9:14), list(9:14, 9:14, NULL, NULL)),
  nominal_test = nominal_test(clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq))$LRT[-1],
  scale_test = scale_test(clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq))$LRT[-1],
  profile = confint(profile(clm(rating ~ temp + contact, scale = ~ temp, data = wine), nsteps = 100, max.steps = 500)),
  probability_interval = predict(clm(rating ~ temp + contact, scale = ~ temp, data = wine, control = tight), wine[c(1, 7), c("temp", "contact")], interval = TRUE),
  survey_wald = with(regTermTest(svyolr(band ~ ell + meals, svydesign(~ dnum, weights = ~ pw, data = clustered), control = steps), ~ ell + meals), c(Ftest * df))
)

results <- lapply(commands, function(command) {
  value <- eval(command, globalenv())
  if (is.object(value)) value <- describe_fit(value)
  toJSON(list(command = deparse1(command, collapse = ""), value = value), auto_unbox = TRUE, digits = 9)
})
versions <- sprintf('"R %s, ordinal %s, survey %s"', getRversion(), packageVersion("ordinal"), packageVersion("survey"))
lines <- sprintf('"%s": %s', c("versions", names(results)), gsub(" +", " ", c(versions, unlist(results))))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "results.json")
