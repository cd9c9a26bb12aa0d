"""`ModelSpec`, `FittedMixture`, what follows from them, and the saved format."""
