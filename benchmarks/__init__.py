"""Speed and memory, as ratios to a well-configured peer in the same run. `python -m benchmarks` runs them all."""
