"""Verdicts on draws from NumPyro and from emcee, which truecurve does not depend on."""

import argparse
from collections import Counter

import emcee
import jax
import numpy as np
from markdown_table import print_table
from numpyro.infer import MCMC, NUTS

import truecurve as tc
from truecurve.testing import targets

jax.config.update("jax_enable_x64", True)


def generate_numpyro_draws(target, run_count):
    kernel = NUTS(potential_fn=lambda w: -target.log_density(w), dense_mass=True)
    sampler = MCMC(
        kernel, num_warmup=1000, num_samples=2000, num_chains=4, chain_method="vectorized", progress_bar=False
    )
    for seed in range(run_count):
        sampler.run(jax.random.key(seed), init_params=np.tile(target.start, (4, 1)))
        yield np.asarray(sampler.get_samples(group_by_chain=True))


def generate_emcee_draws(target, run_count):
    dimension, walker_count = len(target.start), 32
    for seed in range(run_count):
        sampler = emcee.EnsembleSampler(walker_count, dimension, target.log_density, vectorize=True)
        start = target.start + np.random.default_rng(seed).uniform(-1, 1, (walker_count, dimension))
        sampler.run_mcmc(
            emcee.State(start, random_state=np.random.RandomState(seed).get_state()), 2000 + 3000 * dimension
        )
        yield sampler.get_chain(discard=2000).swapaxes(0, 1)


def format_verdict_counts(generate_draws, target, run_count):
    counts = Counter(tc.validate(draws, target.exact).verdict for draws in generate_draws(target, run_count))
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "targets", nargs="*", default=["line", "cubic", "textbook", "funnel", "ridge", "tails", "modes"]
    )
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    selected_targets = [targets()[name] for name in arguments.targets]
    print_table(
        ["Target", "NumPyro", "emcee"],
        (
            [
                target.name,
                format_verdict_counts(generate_numpyro_draws, target, arguments.runs),
                format_verdict_counts(generate_emcee_draws, target, arguments.runs),
            ]
            for target in selected_targets
        ),
    )
