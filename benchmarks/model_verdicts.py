"""`validate(idata, model)` on larger models, and the false alarms and the power of the score identities.

Usage: python benchmarks/model_verdicts.py [large | accuracy | identities | advi]
"""

import warnings
from collections import Counter

import numpy as np
import nutpie
import pymc as pm
from clock import measure_cpu_time
from markdown_table import print_selected_tables, print_table
from studies import large_pymc_models, pymc_models
from studies.large_pymc_models import LARGE_MODEL_BUILDERS

import truecurve as tc
from truecurve.inference.mcmc.ranks import compute_r_hat_and_ess
from truecurve.validation.pymc_graph.draw_loading import read_model_draws
from truecurve.validation.pymc_graph.model_graph import ModelGraph
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.score_identities.decision import check_convergence, decide_from_identities
from truecurve.validation.score_identities.target import DifferentiableTarget

RUN_COUNT, SHIFT, ADVI_COUNT = 200, 0.1, 5
IDENTITY_MODEL_BUILDERS = {
    "Regression, 100 rows": pymc_models.build_regression_model,
    "Regression, 7 rows": lambda: pymc_models.build_regression_model(row_count=7),
    "Eight schools, non-centred": pymc_models.build_eight_schools_model,
    "Logistic, 4 coefficients": lambda: pymc_models.build_logistic_model(100),
    "Logistic, 21 coefficients": lambda: large_pymc_models.build_logistic_model(150, 20),
    "Negative binomial, 11 coefficients": lambda: large_pymc_models.build_negative_binomial_model(80, 10),
    "Poisson mixed model, 60 groups": lambda: large_pymc_models.build_poisson_mixed_model(60),
    "Beta-binomial, 30 groups": lambda: large_pymc_models.build_beta_binomial_model(30),
    "Item response, 25 x 10": lambda: large_pymc_models.build_item_response_model(25, 10),
    "Lasso, 15 coefficients": lambda: large_pymc_models.build_lasso_model(60, 15),
    "`pymc.dims`, 6 means and sds": lambda: large_pymc_models.build_dims_model(6, 10),
}


def sample_by_default(model, **options):
    return pm.sample(
        chains=4,
        model=getattr(getattr(model, "backend", None), "model", model),
        random_seed=1,
        quiet=True,
        **options,
    )


def build_large_row(title):
    """CPU times. `pm.sample` includes its compiling."""
    model = LARGE_MODEL_BUILDERS[title]()
    tree, sampling_seconds = measure_cpu_time(sample_by_default, model)
    verdict, seconds = measure_cpu_time(tc.validate, tree, model)
    error = f"{verdict.scores.error:.3f}" if verdict.scores else ""
    return title, verdict.method, error, verdict.verdict, f"{seconds:.1f}", f"{sampling_seconds:.1f}"


def build_accuracy_row(title):
    """The rms over the parameters of the mean of the normal scores, beside its Monte Carlo error."""
    model = LARGE_MODEL_BUILDERS[title]()
    verdict = tc.validate(
        sample_by_default(model, draws=10_000, target_accept=0.9), tc.analytic_from_pymc(model)
    )
    errors = verdict.errors["parameters"]
    return (
        title,
        f"{verdict.scores.error:.4f}",
        f"{np.sqrt(np.mean(errors.mean**2)):.4f}",
        f"{np.sqrt(np.mean(1 / errors.ess)):.4f}",
        verdict.verdict,
    )


def count_identity_verdicts(model):
    """Each converged run is also tested with one coordinate shifted, if its ESS is above 1,000."""
    graph, compiled, counts, target = (
        ModelGraph.from_model(model),
        nutpie.compile_pymc_model(model),
        Counter(),
        None,
    )
    structure = ModelStructure.from_model_graph(graph).with_block(list(graph.point))
    base, names = (
        tc.Verdict("inconclusive", (), 4, 1000, len(graph.labels), 0.01),
        graph.label_values(graph.point),
    )
    for seed in range(1, RUN_COUNT + 1):
        draws = read_model_draws(
            graph, nutpie.sample(compiled, chains=4, seed=seed, progress_bar=False, save_warmup=False)
        )
        if check_convergence(base, graph.labels, draws) is not None:
            continue
        rows = structure.convert_draws(np.concatenate(draws))
        target = target or DifferentiableTarget.from_structure(structure, rows)
        counts["converged"] += 1
        counts["rejected"] += (
            decide_from_identities(base, names, rows, target.evaluate(rows)[1]).verdict == "disagrees"
        )
        if compute_r_hat_and_ess(draws)[1].min() > 1000:
            rows[:, seed % len(names)] += SHIFT * rows[:, seed % len(names)].std()
            counts["shifted"] += 1
            counts["caught"] += (
                decide_from_identities(base, names, rows, target.evaluate(rows)[1]).verdict == "disagrees"
            )
    return [counts[key] for key in ("converged", "rejected", "shifted", "caught")]


def count_advi_rejections(model):
    fits = (
        pm.fit(
            30_000,
            model=model,
            random_seed=seed,
            progressbar=False,
            obj_optimizer=pm.adam(learning_rate=0.003),
        )
        for seed in range(ADVI_COUNT)
    )
    return sum(
        tc.validate(fit.sample(4000, random_seed=1), model, time_budget=0).verdict == "disagrees"
        for fit in fits
    )


def print_advi_table():
    titles = (
        "Eight schools, non-centred",
        "Logistic, 21 coefficients",
        "Poisson mixed model, 60 groups",
        "Item response, 25 x 10",
    )
    print_table(
        ["Model", f"Mean-field fits rejected, of {ADVI_COUNT}"],
        ((title, count_advi_rejections(IDENTITY_MODEL_BUILDERS[title]())) for title in titles),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_selected_tables(
        {
            "large": lambda: print_table(
                ["Model", "Check", "Error", "Verdict", "CPU s", "`pm.sample`"],
                map(build_large_row, LARGE_MODEL_BUILDERS),
            ),
            "accuracy": lambda: print_table(
                ["Model", "Stated error", "Rms error of the means", "Their MCSE", "Verdict"],
                map(build_accuracy_row, [list(LARGE_MODEL_BUILDERS)[index] for index in (0, 1, 3, 4, 6)]),
            ),
            "identities": lambda: print_table(
                ["Model", "Converged runs", "Rejected", "Shifted runs", "Caught"],
                (
                    (title, *count_identity_verdicts(build()))
                    for title, build in IDENTITY_MODEL_BUILDERS.items()
                ),
            ),
            "advi": print_advi_table,
        }
    )
