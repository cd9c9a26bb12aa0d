"""Choosing the number of clusters, the cells and the transforms."""
