"""The latent family: each column is a monotone view of a normal variable, and traits link them."""
