"""Latent Gaussian models: the weights given the other parameters θ."""
