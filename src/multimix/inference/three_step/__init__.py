"""Analyses that take the clusters as given, and correct for errors of assignment."""
