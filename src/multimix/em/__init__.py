"""The EM driver, its starts, and the membership models."""
