"""The algebra of Nadaraya–Watson: sums over neighbours, the Parzen predictive, and the two bandwidths' posterior."""
