"""Routes to the same algebra: dense, lagged and state-space, which are exact; low-rank and neighbours, which are not."""
