"""Measure how good a run a search finds, against Optuna's TPE and a plain Gaussian process.

    python -m benchmarks.searches [--arylation arylation.csv] [--seeds 30] [--first-seed 3000]

Each method makes 10 runs, and then 8 rounds of five. A search is scored by the true mean of the run
that came out best. `--arylation` adds a table of real reaction yields to the test functions.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import time
import warnings

import numpy as np
import optuna
import pandas as pd
from scipy.stats import norm, qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from solvers.studies.analysis import analyse
from tests.solvers.seek.processes import PROCESSES, Process, extended, searched

RUNS, FIRST, BATCH = 50, 10, 5


def arylation(path):
    table = pd.read_csv(path)
    yields = table.set_index(list(table)[:-1])["yield"].to_dict()
    factors = {name: sorted(set(table[name].tolist())) for name in list(table)[:-1]}
    return Process({"factors": factors}, lambda **run: yields[tuple(run.values())], 100)


def ours(process, seed):
    """Run nextarm's search. Return each run's settings and result, and checks of its claims."""
    study = searched(process, seed, RUNS, FIRST, BATCH)
    found, checked = analyse(study), [run for run in study.runs if run.expected]
    ends = np.array([(r.expected["reward"].lower, r.expected["reward"].upper) for r in checked])
    results = np.array([run.results["reward"] for run in checked])
    left = process.peak - process.mean(**found.search.best_run.settings)
    claims = {
        "a new run's interval misses": np.mean((results < ends[:, 0]) | (results > ends[:, 1])),
        "the gain is above its upper bound": left > found.search.gain.upper,
        "the gain that is likely": found.search.gain.likely,
        "its upper bound": found.search.gain.upper,
        "the true mean at analysis.best": process.mean(**found.analysis.best.settings),
    }
    return [(run.settings, run.results["reward"]) for run in study.runs], claims


def tpe(process, seed):
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    random, runs = np.random.default_rng(seed), []

    def suggested(trial):
        if mixture := process.fields.get("mixture"):  # this is uniform on the blends
            parts = -np.log([trial.suggest_float(n, 1e-9, 1) for n in mixture["components"]])
            return dict(zip(mixture["components"], parts / parts.sum(), strict=True))
        return {
            name: trial.suggest_categorical(name, own)
            if isinstance(own, list)
            else trial.suggest_float(name, own["low"], own["high"])
            for name, own in process.fields["factors"].items()
        }

    while len(runs) < RUNS:
        trials = [study.ask() for _ in range(BATCH if runs else FIRST)]
        for trial, settings in [(trial, suggested(trial)) for trial in trials]:
            runs.append((settings, process.mean(**settings) + process.sigma * random.normal()))
            study.tell(trial, runs[-1][1])
    return runs, {}


class Space:
    """Codes a process's settings as rows from 0 to 1, with a column for each category's level."""

    def __init__(self, process, random):
        self.random, self.factors = random, process.fields.get("factors", {})
        self.names = list(self.factors or process.fields["mixture"]["components"])
        self.table = None
        if any(isinstance(own, list) for own in self.factors.values()):
            self.table = pd.MultiIndex.from_product(self.factors.values(), names=self.names)
            coded = pd.get_dummies(self.table.to_frame(index=False)).astype(float)
            self.rows = ((coded - coded.min()) / (coded.max() - coded.min())).to_numpy()

    def first(self):
        if self.table is not None:
            return self.random.choice(self.rows, FIRST, replace=False)
        if not self.factors:
            return self.random.dirichlet([1] * len(self.names), FIRST)
        return qmc.LatinHypercube(len(self.names), rng=self.random).random(FIRST)

    def candidates(self, known, results):
        """Return the rows to choose the next runs from.

        With listed levels, those are all that have not been run. Otherwise they are 2,000 random
        rows, and 2,000 near the best runs.
        """
        if self.table is not None:
            return self.rows[~(self.rows[:, None] == known).all(axis=2).any(axis=1)]
        shape = 2000, len(self.names)
        steps = self.random.normal(size=shape) * self.random.choice([0.01, 0.03, 0.1], (2000, 1))
        near = np.clip(self.random.choice(known[np.argsort(results)[-5:]], 2000) + steps, 0, 1)
        if self.factors:
            return np.vstack([self.random.random(shape), near])
        anywhere = self.random.dirichlet([1] * shape[1], 2000)
        return np.vstack([anywhere, near / near.sum(axis=1, keepdims=True)])

    def settings(self, row):
        if self.table is not None:
            row = self.table[(self.rows == row).all(axis=1).argmax()]
        elif self.factors:
            lows, highs = np.array([(own["low"], own["high"]) for own in self.factors.values()]).T
            row = lows + row * (highs - lows)
        return dict(zip(self.names, row, strict=True))


def gp_ei(process, seed):
    """Run a search by expected improvement, on scikit-learn's Gaussian process.

    The kernel is Matérn's, with a length scale for each column. Within a round, each chosen run's
    predicted mean stands in for its result.
    """
    random, runs = np.random.default_rng(seed), []
    space = Space(process, random)
    known = space.first()
    while True:
        for settings in map(space.settings, known[len(runs) :]):
            runs.append((settings, process.mean(**settings) + process.sigma * random.normal()))
        if len(runs) == RUNS:
            return runs, {}
        results = np.array([result for _, result in runs])
        results = (results - results.mean()) / (results.std() or 1)
        smooth = ConstantKernel() * Matern(np.full(known.shape[1], 0.5), (0.02, 20), nu=2.5)
        model = GaussianProcessRegressor(smooth + WhiteKernel(0.01, (1e-6, 1)))
        kernel = model.fit(known, results).kernel_
        model = GaussianProcessRegressor(kernel.k1, alpha=kernel.k2.noise_level, optimizer=None)
        offered = space.candidates(known, results)
        for _ in range(BATCH):
            means, errors = model.fit(known, results).predict(offered, return_std=True)
            leads = (means - model.predict(known).max()) / np.maximum(errors, 1e-9)
            best = np.argmax(errors * (leads * norm.cdf(leads) + norm.pdf(leads)))
            known, results = np.vstack([known, offered[best]]), np.append(results, means[best])
            offered = np.delete(offered, best, axis=0)


METHODS = {"nextarm": ours, "TPE": tpe, "GP-EI": gp_ei}


def progress(process, runs):
    """Return the true mean of the best-looking run, after each number of runs."""
    results = np.array([result for _, result in runs])
    return [process.mean(**runs[results[:count].argmax()][0]) for count in range(1, RUNS + 1)]


def compare(name, process, methods, seeds):
    print(f"\n{name}, whose peak is {process.peak:g}")
    curves = {}
    for method in methods:
        started = time.process_time()
        found = [METHODS[method](process, seed) for seed in seeds]
        seconds = (time.process_time() - started) / len(seeds)
        each = np.array([progress(process, runs) for runs, _ in found])
        curves[method], error = each.mean(axis=0), each[:, -1].std(ddof=1) / len(seeds) ** 0.5
        early = ", ".join(f"{curves[method][count - 1]:.4g} after {count}" for count in (20, 35))
        print(f"  {method:<8} {curves[method][-1]:.5g} ± {error:.2g} ({early}); {seconds:.1f} s")
        for claim in found[0][1]:
            print(f"{'':>11}{claim}: {np.mean([own[claim] for _, own in found]):.4g}", flush=True)
    if "nextarm" in curves and len(curves) > 1:
        wanted = max(curve[-1] for method, curve in curves.items() if method != "nextarm")
        counts = [n for n in range(FIRST, RUNS + 1, BATCH) if curves["nextarm"][n - 1] >= wanted]
        print(f"  runs to reach the better peer's last: {min(counts, default='more than 50')}")


def time_a_round():
    study = searched(PROCESSES["Hartmann 6"], seed=0, runs=100, first=20, batch=20)
    started = time.process_time()
    analyse(extended(study, budget=BATCH))
    seconds = time.process_time() - started
    print(f"\na round after 100 runs of 6 factors, and its answer: {seconds:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arylation", help="a CSV of all the settings, with yield last")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=3000, help="those below were for tuning")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--processes", nargs="*", default=list(PROCESSES), choices=PROCESSES)
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    processes = {"arylation": arylation(given.arylation)} if given.arylation else {}
    processes |= {name: PROCESSES[name] for name in given.processes}
    for name, process in processes.items():
        compare(
            name, process, given.methods, range(given.first_seed, given.first_seed + given.seeds)
        )
    time_a_round()


if __name__ == "__main__":
    main()
