"""Errors, limits, seeds and threads: what every other package uses."""
