"""Three routes to the same algebra: dense, state-space and low-rank."""
