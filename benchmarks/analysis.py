"""Check estimates against statsmodels and against simulated truth, and time a large fit.

    python -m benchmarks.analysis [--share 0.25] [CHECK ...]

The checks are agreement (with statsmodels), false_effects, power, coverage (of the best settings'
interval), choices (of model and scale) and speed; by default all are run. `--share` makes only that
fraction of the simulated runs.
"""

import os
from functools import partial

from tests.solvers.fit import hard_cases

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import time

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import nextarm
from benchmarks.checks import run_checks, show, show_rate
from tests.solvers.fit.made_up import GAPS, p_values, planned, reml_gap, split_plot


def agreement(seeds):
    for gap in (*GAPS, reml_gap):
        worst, expected = max(map(gap, seeds(100))), "1e-3" if gap is reml_gap else "1e-6"
        show(f"{gap.__name__}: the largest", f"{worst:.1e}", f"≤ {expected}", len(seeds(100)))


def choices(seeds):
    """Check the default analysis on tables where a naive one would mislead."""
    for surface in hard_cases.SURFACES:
        losses = [hard_cases.loss_on_a_grid(surface, 1000 + seed) for seed in seeds(2000)]
        found = f"{np.mean(losses):.3f} ± {np.std(losses) / len(losses) ** 0.5:.3f}"
        show(f"the loss at the best settings of a {surface}, in σ", found, "≤ 0.2", len(losses))
    for kind in hard_cases.RESULTS:
        misses = [hard_cases.interval_misses(kind, 1000 + seed) for seed in seeds(1000)]
        show_rate(f"{kind} results: the best settings' interval misses", "≤ 7%", misses)
    nulls = {"under a drift of 3σ": (hard_cases.drifting, {}, "c")}
    for sigma in (0, 0.3, 0.6, 1, 2):
        trial = partial(hard_cases.field_trial, plot_sigma=sigma)
        nulls[f"in unstated plots of {sigma}σ"] = (trial, {}, "variety")
    nulls["in stated plots"] = (hard_cases.field_trial, {"block": "block/variety"}, "variety")
    for label, (runs, fields, term) in nulls.items():
        found = (nextarm.estimate(runs(1000 + seed), **fields) for seed in seeds(1000))
        called = [hard_cases.is_called(each, term) for each in found]
        show_rate(f"a null factor {label} is called", "≤ 7%", called)
    for layout in ("nested", "crossed"):
        gaps = [hard_cases.random_terms_gap(layout, 1000 + seed) for seed in seeds(100)]
        gaps = [gap for gap in gaps if not np.isnan(gap)]
        show(f"{layout} terms: the largest gap", f"{max(gaps):.1e}", "≤ 1e-3", len(gaps))


def false_effects(seeds):
    plan, uneven, _ = planned("uneven split plot")
    cases = {
        "8 plots of 4": (split_plot(8), {"model": "interactions"}),
        "4 plots of 4": (split_plot(4), {"model": "linear"}),
        "8 plots of 2 to 5": (uneven, plan),
    }
    for label, (runs, fields) in cases.items():
        for ratio in (0, 0.25, 1, 10):
            found = [p_values(runs, 0, ratio, seed, **fields) for seed in seeds(2000)]
            for term in ("h1", "e1"):
                called = [(each[term] or 1) < 0.05 for each in found]
                show_rate(f"{label}, ratio {ratio}: {term} is called", "3.5 to 6.5%", called)


def power(seeds):
    cases = {
        "factorial": {"a": lambda r: r.a, "c": lambda r: r.c.map({"x": 1, "y": -1, "z": 0})},
        "quadratic": {"a:b": lambda r: r.a * r.b, "a^2": lambda r: 2 * r.a**2},
        "split plot": {"h1": lambda r: r.h1, "e1": lambda r: r.e1},
        "uneven split plot": {"h1": lambda r: r.h1, "e1^2": lambda r: 2 * r.e1**2},
        "blocks": {"a": lambda r: r.a, "a^2": lambda r: 2 * r.a**2},
    }
    for problem, terms in cases.items():
        plan, runs, powers = planned(problem)
        for term, means in terms.items():
            found = [p_values(runs, means(runs), 1, seed, **plan)[term] for seed in seeds(4000)]
            called = [(p or 1) < 0.05 for p in found]
            show_rate(f"{problem}: {term} is found", f"{powers[term]:.1%}", called)


def coverage(seeds):
    """Count misses of the best settings' interval on pure noise, where the best is all luck."""
    for problem in ("quadratic", "uneven split plot"):
        _, runs, _ = planned(problem)
        misses = []
        for seed in seeds(500):
            random = np.random.default_rng(seed)
            noise = random.normal(size=len(runs))
            noise += random.normal(size=99)[runs.block] if "block" in runs else 0
            best = nextarm.estimate(runs.assign(reward=noise), model="quadratic").best
            misses.append(best.lower is not None and not best.lower < 0 < best.upper)
        show_rate(f"{problem}: the best settings' interval misses", "≤ 5%", misses)


def speed(_):
    """Time nextarm and statsmodels from the same frame to p-values, R² and residuals."""

    def least_seconds(call):
        times = []
        for _ in range(5):
            started = time.process_time()
            call()
            times.append(time.process_time() - started)
        return min(times)

    def figures(fit):
        return fit.pvalues, fit.rsquared, fit.resid

    def timed(count):
        random = np.random.default_rng(0)
        frame = pd.DataFrame(random.uniform(-1, 1, (count, 49))).add_prefix("x")
        factors = list(frame)
        frame["y"] = frame @ random.normal(size=49) + random.normal(size=count)
        return (
            least_seconds(lambda: nextarm.estimate(frame, response="y")),
            least_seconds(lambda: figures(smf.ols("y ~ " + " + ".join(factors), frame).fit())),
            least_seconds(lambda: figures(sm.OLS(frame.y, sm.add_constant(frame[factors])).fit())),
        )

    times = {count: timed(count) for count in (10_000, 100_000, 1_000_000)}
    for count, (ours, formula, matrix) in times.items():
        print(
            f"{count:>9,} × 50: {ours:.3f} s; statsmodels {formula:.3f}, as a matrix {matrix:.3f}"
        )
        if count // 10 in times:
            print(f"{'':>16}{ours / times[count // 10][0]:.1f} times a tenth of the runs")


if __name__ == "__main__":
    run_checks(__doc__, agreement, false_effects, power, coverage, choices, speed)
