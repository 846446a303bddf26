"""What a fit can be asked: effects, which inputs matter, simulations and totals."""
