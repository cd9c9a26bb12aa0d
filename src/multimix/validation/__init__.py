"""What missing values and discretization cost."""
