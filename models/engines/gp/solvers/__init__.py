"""Routes to the same algebra. Dense, lagged and state-space are exact; low-rank and neighbours approximate."""
