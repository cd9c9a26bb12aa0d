# Rscript peers.R PEER TABLE.bin ROWS CONTINUOUS K STARTS ITERATIONS
# Prints seconds per iteration, seconds for the whole fit, and the whole fit's log-likelihood.
args <- commandArgs(trailingOnly = TRUE)
peer <- args[1]
sizes <- as.integer(args[3:7])
rows <- sizes[1]; continuous <- sizes[2]; k <- sizes[3]; starts <- sizes[4]; iterations <- sizes[5]
x <- matrix(readBin(args[2], "double", file.size(args[2]) / 8), nrow = rows, byrow = TRUE)
suppressMessages(library(peer, character.only = TRUE))
if (peer == "poLCA") {
  # After fitting, it tabulates the response patterns in quadratic time. In its favour, skip that.
  assignInNamespace("poLCA.compress", function(y) list(datamat = y[1:2, ], freq = c(1, 1)), "poLCA")
}
frame <- as.data.frame(x)
for (j in seq_len(ncol(x))[seq_len(ncol(x)) > continuous]) {
  frame[[j]] <- if (peer == "poLCA") frame[[j]] + 1 else factor(frame[[j]])
}

# Each returns the log-likelihood. With `count`, it makes exactly that many iterations of one start.
fits <- list(
  poLCA = function(count = NULL) {
    formula <- as.formula(paste0("cbind(", paste(names(frame), collapse = ","), ") ~ 1"))
    poLCA(formula, frame, nclass = k, na.rm = FALSE, calc.se = FALSE, verbose = FALSE,
          maxiter = if (is.null(count)) 1000 else count, tol = if (is.null(count)) 1e-8 * rows else -Inf,
          nrep = if (is.null(count)) starts else 1)$llik
  },
  mclust = function(count = NULL) {
    if (is.null(count)) {  # its hierarchical start is deterministic, so it has just one
      return(Mclust(x, G = k, modelNames = "VVV", verbose = FALSE)$loglik)
    }
    z <- unmap(sample(rep_len(seq_len(k), rows)))
    meVVV(x, z, control = emControl(itmax = count, tol = 0), warn = FALSE)$loglik
  },
  Rmixmod = function(count = NULL) {
    models <- if (continuous == ncol(x)) {
      mixmodGaussianModel(listModels = "Gaussian_pk_Lk_Ck")
    } else if (continuous == 0) {
      mixmodMultinomialModel(listModels = "Binary_pk_Ekjh")
    } else {
      mixmodCompositeModel(listModels = "Heterogeneous_pk_Ekjh_Lk_Bk")
    }
    strategy <- if (is.null(count)) {
      mixmodStrategy(initMethod = "smallEM", nbTryInInit = starts)
    } else {
      mixmodStrategy(initMethod = "random", nbTryInInit = 1, nbIterationInAlgo = count, epsilonInAlgo = NaN)
    }
    result <- mixmodCluster(frame, k, models = models, strategy = strategy, seed = 1)@bestResult@likelihood
    if (length(result)) result else NA
  }
)

timed <- function(count) {
  best <- Inf; spent <- 0
  for (again in 1:5) {
    set.seed(1)
    began <- Sys.time()
    value <- fits[[peer]](count)
    seconds <- as.numeric(Sys.time() - began, units = "secs")
    best <- min(best, seconds); spent <- spent + seconds
    if (spent > 1.5) break
  }
  c(best, if (is.null(value)) NA else value)
}
short <- timed(2)
long <- timed(2 + iterations)
# On tiny tables Rmixmod stops early whatever it is told, so an iteration cannot be timed.
each <- if (is.finite(long[2]) && !(peer == "Rmixmod" && rows < 1000)) (long[1] - short[1]) / iterations else NA
cat(sprintf("%.15g", c(each, timed(NULL))), "\n")
