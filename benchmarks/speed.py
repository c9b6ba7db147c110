"""Speed of truecurve against other libraries, in one run. A peer with several settings reports its best result.

Usage: python benchmarks/speed.py [KEYWORD ...], which runs the rows whose label contains a keyword.
"""

import logging
import sys
import warnings
from functools import partial

import arviz as az
import bambi
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from clock import (
    ALPHA,
    BETA,
    DEGREE,
    format_duration,
    make_subprocess_task,
    measure_wall_time,
    simulate_sine_data,
)
from markdown_table import print_table
from numpy.polynomial.legendre import legvander
from sklearn.linear_model import BayesianRidge

import truecurve as tc

FIXED_PRECISION_MODEL = tc.CurveModel(tc.Polynomial(DEGREE), alpha=ALPHA, beta=BETA)
DEFAULT_MODEL = tc.CurveModel(tc.Polynomial(DEGREE))
STUDENT_T_MODEL = tc.CurveModel(tc.Polynomial(3), alpha=30**-2, noise=tc.StudentT(4))
SAMPLE_SIZE_OPTIONS = {"draws": 2000, "chains": 4}


def measure_ess_rates(task, variable_names, repeat_count, warm_up=True):
    """Return the minimum bulk ESS per second of the draws and of their squares, and the divergence count.

    `task(seed)` returns a DataTree or a fit.
    """
    seconds, results = measure_wall_time(task, repeat_count, warm_up)
    trees = [getattr(result, "idata", result) for result in results]
    min_ess = []
    for tree in trees:
        draws = np.concatenate(
            [np.atleast_3d(tree.posterior[name]) for name in variable_names if name in tree.posterior], axis=2
        )
        squares = ((draws - draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1))) ** 2
        min_ess.append([az.ess(draws).min(), az.ess(squares).min()])
    return *(np.median(min_ess, axis=0) / seconds), sum(
        int(tree.sample_stats["diverging"].sum()) for tree in trees
    )


def measure_truecurve(model, row_count):
    x, t = (
        simulate_sine_data(row_count) if model is not STUDENT_T_MODEL else simulate_student_t_data(row_count)
    )
    return measure_ess_rates(
        lambda seed: tc.sample(model, x, t, seed=seed),
        ["w", "weight_sd", "noise_sd"],
        3 if model is STUDENT_T_MODEL else 15,
    )


def simulate_student_t_data(row_count):
    x, generator = simulate_sine_data(row_count)[0], np.random.default_rng(1)
    return x, np.sin(2 * np.pi * x) + 0.3 * generator.standard_t(4, row_count)


def build_gaussian_model(phi, t):
    with pm.Model() as model:
        w = pm.Normal("w", 0, ALPHA**-0.5, shape=DEGREE + 1)
        pm.Normal("t", pm.Data("phi", phi) @ w, BETA**-0.5, observed=pm.Data("y", t))
    return model


def build_polynomial_model(row_count):
    x, t = simulate_sine_data(row_count)
    return build_gaussian_model(np.vander(x, DEGREE + 1, increasing=True), t)


def build_student_t_model(row_count):
    x, t = simulate_student_t_data(row_count)
    with pm.Model() as model:
        curve = pm.Data("phi", np.vander(x, 4, increasing=True)) @ pm.Normal("w", 0, 30, shape=4)
        pm.StudentT(
            "t", nu=4, mu=curve, sigma=pm.Exponential("sigma", scale=t.std()), observed=pm.Data("y", t)
        )
    return model


def sample_low_rank(compiled, seed, tune_count, **options):
    settings = {"adaptation": "low_rank", "progress_bar": False, "save_warmup": False}
    return nutpie.sample(compiled, **SAMPLE_SIZE_OPTIONS, **settings, **options, tune=tune_count, seed=seed)


def measure_precompiled_nutpie(build_model, row_count, **options):
    compiled, is_small = nutpie.compile_pymc_model(build_model(row_count)), row_count < 1000
    tune_counts = (200, 400, 800) if is_small else (200, 400)
    return max(
        measure_ess_rates(
            partial(sample_low_rank, compiled, tune_count=tune_count, **options),
            ["w", "sigma"],
            9 if is_small else 1,
            is_small,
        )
        for tune_count in tune_counts
    )


def measure_exact_trajectory_nutpie(build_model, row_count):
    """Use truecurve's integrator settings. nutpie accepts both options, although it does not document them."""
    max_step_size = 2.2 if build_model is build_polynomial_model else 1.1
    return measure_precompiled_nutpie(
        build_model, row_count, exact_normal_trajectory=True, max_step_size=max_step_size
    )


def measure_pm_sample(build_model, row_count):
    model, is_small = build_model(row_count), row_count < 1000
    options = {
        "tune": 400,
        "cores": 2,
        "nuts_sampler": "nutpie",
        "nuts": {"adaptation": "low_rank"},
        "quiet": True,
    }
    return measure_ess_rates(
        lambda seed: pm.sample(**SAMPLE_SIZE_OPTIONS, **options, model=model, random_seed=seed),
        ["w", "sigma"],
        3 if is_small else 1,
        is_small,
    )


def measure_qr_reduced_nutpie(row_count):
    """Measure a manually optimized baseline: rows reduced by QR, and a precompiled model."""
    x, t = simulate_sine_data(row_count)
    compiled = nutpie.compile_pymc_model(build_gaussian_model(np.eye(DEGREE + 1), np.zeros(DEGREE + 1)))

    def reduce_and_sample(seed, tune_count):
        r_factor = np.linalg.qr(np.column_stack([np.vander(x, DEGREE + 1, increasing=True), t]), mode="r")
        return sample_low_rank(
            compiled.with_data(phi=r_factor[: DEGREE + 1, :-1], y=r_factor[: DEGREE + 1, -1]),
            seed,
            tune_count,
        )

    return max(
        measure_ess_rates(partial(reduce_and_sample, tune_count=tune_count), ["w"], 9)
        for tune_count in (200, 400)
    )


def measure_bambi(row_count):
    """Use Legendre columns, which sample far more efficiently than monomials."""
    x, t = simulate_sine_data(row_count)
    names = [f"p{j}" for j in range(1, DEGREE + 1)]
    table = pd.DataFrame(legvander(2 * x - 1, DEGREE)[:, 1:], columns=names).assign(t=t)

    def build_and_fit(seed):
        model = bambi.Model("t ~ " + " + ".join(names), table)
        return model.fit(
            **SAMPLE_SIZE_OPTIONS,
            tune=400,
            cores=2,
            inference_method="nutpie",
            random_seed=seed,
            progressbar=False,
        )

    return measure_ess_rates(
        build_and_fit, ["Intercept", "sigma", *names], 3 if row_count < 1000 else 1, row_count < 1000
    )


PRECOMPILED_LABEL, EXACT_TRAJECTORY_LABEL = (
    "nutpie low-rank, compiled beforehand",
    "the same, with our integrator",
)
PM_SAMPLE_LABEL, QR_REDUCED_LABEL = (
    "`pm.sample`, nutpie low-rank",
    "reduced by QR by hand, compiled beforehand",
)
SAMPLING_CASES = [
    (
        "Known α and β",
        FIXED_PRECISION_MODEL,
        10,
        PRECOMPILED_LABEL,
        partial(measure_precompiled_nutpie, build_polynomial_model),
    ),
    (
        "Known α and β",
        FIXED_PRECISION_MODEL,
        10,
        EXACT_TRAJECTORY_LABEL,
        partial(measure_exact_trajectory_nutpie, build_polynomial_model),
    ),
    (
        "Known α and β",
        FIXED_PRECISION_MODEL,
        10,
        PM_SAMPLE_LABEL,
        partial(measure_pm_sample, build_polynomial_model),
    ),
    ("Known α and β", FIXED_PRECISION_MODEL, 10, QR_REDUCED_LABEL, measure_qr_reduced_nutpie),
    (
        "Known α and β",
        FIXED_PRECISION_MODEL,
        100_000,
        PRECOMPILED_LABEL,
        partial(measure_precompiled_nutpie, build_polynomial_model),
    ),
    (
        "Known α and β",
        FIXED_PRECISION_MODEL,
        100_000,
        PM_SAMPLE_LABEL,
        partial(measure_pm_sample, build_polynomial_model),
    ),
    ("Known α and β", FIXED_PRECISION_MODEL, 100_000, QR_REDUCED_LABEL, measure_qr_reduced_nutpie),
    ("Unknown noise", DEFAULT_MODEL, 100, "Bambi with nutpie", measure_bambi),
    ("Unknown noise", DEFAULT_MODEL, 100_000, "Bambi with nutpie", measure_bambi),
    (
        "Student-t cubic",
        STUDENT_T_MODEL,
        100,
        PRECOMPILED_LABEL,
        partial(measure_precompiled_nutpie, build_student_t_model),
    ),
    (
        "Student-t cubic",
        STUDENT_T_MODEL,
        100,
        EXACT_TRAJECTORY_LABEL,
        partial(measure_exact_trajectory_nutpie, build_student_t_model),
    ),
    (
        "Student-t cubic",
        STUDENT_T_MODEL,
        100,
        PM_SAMPLE_LABEL,
        partial(measure_pm_sample, build_student_t_model),
    ),
    (
        "Student-t cubic",
        STUDENT_T_MODEL,
        10_000,
        PRECOMPILED_LABEL,
        partial(measure_precompiled_nutpie, build_student_t_model),
    ),
    (
        "Student-t cubic",
        STUDENT_T_MODEL,
        10_000,
        PM_SAMPLE_LABEL,
        partial(measure_pm_sample, build_student_t_model),
    ),
]
DATA_SOURCE = "import numpy as np; x = np.linspace(0, 1, 10); t = np.sin(6 * x); "
MODEL_SOURCE = f"import truecurve as tc; m = tc.CurveModel(tc.Polynomial(9), alpha={ALPHA}, beta={BETA}); "
TRUECURVE_SCRIPT = (
    DATA_SOURCE + MODEL_SOURCE + "print(tc.validate(tc.sample(m, x, t, seed=1), tc.analytic(m, x, t)))"
)
PYMC_SCRIPT = (
    DATA_SOURCE + "import pymc as pm, nutpie\nwith pm.Model() as m:\n"
    f"    w = pm.Normal('w', 0, {ALPHA**-0.5}, shape=10)\n"
    f"    pm.Normal('t', pm.Data('phi', np.vander(x, 10)) @ w, {BETA**-0.5}, observed=pm.Data('y', t))\n"
    "compiled = nutpie.compile_pymc_model(m)\n"
    "nutpie.sample(compiled, draws=2000, tune=400, chains=4, adaptation='low_rank', progress_bar=False)"
)
RIDGE_SCRIPT = (
    DATA_SOURCE + "from sklearn.linear_model import BayesianRidge; BayesianRidge().fit(np.vander(x, 10), t)"
)


def time_scripts(truecurve_script, peer_script, cold_cache=False):
    return [
        measure_wall_time(
            make_subprocess_task("-c", script, cold_cache=cold_cache), 3 if cold_cache else 5, not cold_cache
        )[0]
        for script in (truecurve_script, peer_script)
    ]


def time_find_map(row_count):
    (x, t), model = simulate_sine_data(row_count), build_polynomial_model(row_count)
    options = {"model": model, "jitter": False, "progressbar": False, "return_inferencedata": True}
    peer_seconds = min(
        measure_wall_time(lambda _, m=method: pm.find_MAP(m, **options), 3)[0]
        for method in ("L-BFGS-B", "trust-exact")
    )
    return measure_wall_time(lambda _: tc.find_map(FIXED_PRECISION_MODEL, x, t))[0], peer_seconds


def time_closed_form(row_count):
    x, t = simulate_sine_data(row_count)
    return measure_wall_time(lambda _: tc.analytic(FIXED_PRECISION_MODEL, x, t))[0], measure_wall_time(
        lambda _: np.polyfit(x, t, DEGREE), 3
    )[0]


def time_unknown_precisions(row_count):
    x, t = simulate_sine_data(row_count)
    peer_timing = measure_wall_time(
        lambda _: BayesianRidge(copy_X=False).fit(legvander(2 * x - 1, DEGREE)[:, 1:], t)
    )
    return measure_wall_time(lambda _: tc.analytic(DEFAULT_MODEL, x, t))[0], peer_timing[0]


def time_degree_selection(row_count):
    (x, t), models = (
        simulate_sine_data(row_count),
        [tc.CurveModel(tc.Polynomial(degree)) for degree in range(16)],
    )

    def select_with_bayesian_ridge(_):
        columns = legvander(2 * x - 1, 15)
        return np.argmax(
            [
                BayesianRidge(compute_score=True).fit(columns[:, : degree + 1], t).scores_[-1]
                for degree in range(16)
            ]
        )

    return measure_wall_time(lambda _: tc.compare(models, x, t).best)[0], measure_wall_time(
        select_with_bayesian_ridge, 3
    )[0]


def time_to_target_accuracy(measure_peer, row_count):
    """Return the seconds to estimate every mean to 0.01 sd, which requires an ESS of 10,000 or one integral."""
    x, t = simulate_student_t_data(row_count)
    integration_seconds = measure_wall_time(lambda _: tc.analytic(STUDENT_T_MODEL, x, t))[0]
    return min(
        integration_seconds, 10_000 / measure_truecurve(STUDENT_T_MODEL, row_count)[0]
    ), 10_000 / measure_peer(build_student_t_model, row_count)[0]


def time_calibration():
    (x, _), model = simulate_sine_data(10), build_polynomial_model(10)
    options = {
        "chains": 4,
        "cores": 2,
        "nuts_sampler": "nutpie",
        "nuts": {"adaptation": "low_rank"},
        "quiet": True,
    }
    peer_timing = measure_wall_time(
        lambda _: [pm.sample(**options, model=model, random_seed=seed) for seed in range(20)], 1, False
    )
    return measure_wall_time(
        lambda seed: tc.calibrate(FIXED_PRECISION_MODEL, x, runs=200, seed=seed, progress=False), 1
    )[0], peer_timing[0]


TIMING_CASES = [
    (
        "A fresh process: import, sample, verdict",
        "a PyMC and nutpie script, with no check",
        partial(time_scripts, TRUECURVE_SCRIPT, PYMC_SCRIPT),
    ),
    (
        "The same, with an empty compiler cache",
        "the same",
        partial(time_scripts, TRUECURVE_SCRIPT, PYMC_SCRIPT, cold_cache=True),
    ),
    (
        "A fresh process: import and closed form",
        "scikit-learn",
        partial(time_scripts, DATA_SOURCE + MODEL_SOURCE + "tc.analytic(m, x, t)", RIDGE_SCRIPT),
    ),
    ("`find_map`, a million rows", "`pm.find_MAP` on the plain model", partial(time_find_map, 10**6)),
    ("Closed form, ten million rows", "`numpy.polyfit`", partial(time_closed_form, 10**7)),
    ("Unknown α and β, a million rows", "`BayesianRidge`", partial(time_unknown_precisions, 10**6)),
    *(
        (
            f"Choosing among degrees 0 to 15, {row_count:,} rows",
            "a loop of `BayesianRidge`",
            partial(time_degree_selection, row_count),
        )
        for row_count in (100, 10**4, 10**5, 10**6)
    ),
    (
        "Student-t cubic, 100 rows, to 0.01 sd",
        PRECOMPILED_LABEL,
        partial(time_to_target_accuracy, measure_precompiled_nutpie, 100),
    ),
    (
        "Student-t cubic, 100 rows, to 0.01 sd",
        EXACT_TRAJECTORY_LABEL,
        partial(time_to_target_accuracy, measure_exact_trajectory_nutpie, 100),
    ),
    ("200 calibration fits", "20 calls of `pm.sample`", time_calibration),
]


def build_sampling_row(label, model, row_count, peer_label, measure_peer):
    (ess_rate, squares_ess_rate, divergence_count), (peer_ess_rate, peer_squares_ess_rate, _) = (
        measure_truecurve(model, row_count),
        measure_peer(row_count),
    )
    cells = (
        f"{ess_rate:,.0f}",
        f"{peer_ess_rate:,.0f}",
        f"{ess_rate / peer_ess_rate:,.1f}x",
        f"{squares_ess_rate:,.0f}",
        f"{squares_ess_rate / peer_squares_ess_rate:,.1f}x",
    )
    return [f"{label}, N = {row_count:,}", peer_label, *cells, divergence_count]


def build_timing_row(label, peer_label, measure_times):
    truecurve_seconds, peer_seconds = measure_times()
    return [
        label,
        peer_label,
        format_duration(truecurve_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / truecurve_seconds:.1f}x",
    ]


def select_cases(cases):
    return [case for case in cases if not sys.argv[1:] or any(keyword in case[0] for keyword in sys.argv[1:])]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    headings = [
        "Work",
        "Peer",
        "Our ESS/s",
        "Peer's",
        "Ratio",
        "Ours, squares",
        "Ratio, squares",
        "Our divergences",
    ]
    print_table(headings, (build_sampling_row(*case) for case in select_cases(SAMPLING_CASES)))
    print_table(
        ["Work", "Peer", "Ours", "Peer's", "Ratio"],
        (build_timing_row(*case) for case in select_cases(TIMING_CASES)),
    )
