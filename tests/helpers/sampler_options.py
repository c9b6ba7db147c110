"""Keyword arguments of `sample` that select each sampler."""

SAMPLER_OPTIONS = [
    {},
    {"plain": True},
    {"nuts_sampler": "pymc"},
    {"method": "metropolis"},
    {"method": "advi"},
]
