"""What missing values and discretization cost, and the replicas of the published studies."""
