"""Effects that share a learnt sd: those of a grouping's levels, and the wiggles of a smooth."""
