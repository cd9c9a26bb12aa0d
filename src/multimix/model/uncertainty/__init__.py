"""Standard errors and intervals for `Multimix.summary`."""
