"""Model definitions: bases, priors, likelihoods and their PyMC declarations."""
