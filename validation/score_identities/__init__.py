"""A verdict without a reference, from identities that the gradient of the log density satisfies."""
