"""What stands behind `NeuralNet`: its parameters as one vector, their gradient, the sampler and the referees."""
