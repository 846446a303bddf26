"""From a log density that is known up to a constant, to its marginals and draws. Start at `integral`."""
