"""From a method and data to a `Fit`: the choice of route, the samplers, and leave-one-out."""
