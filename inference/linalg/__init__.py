"""Factorizations of the precision matrix of the weights: diagonal, dense and sparse."""
