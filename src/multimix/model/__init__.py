"""The EM driver, starts, the estimator and its saved format."""
