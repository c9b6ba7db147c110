"""Inference: least squares, closed-form and reference posteriors, MAP, MCMC and prediction."""
