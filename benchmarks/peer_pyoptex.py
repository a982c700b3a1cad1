"""Find pyoptex's best design for each problem, within a given number of CPU seconds.

`benchmarks.experiments` runs this script, with the seconds as its argument. It reads one problem a
line as JSON, and prints each design's runs. It runs in an environment of its own, because pyoptex
pins an older plotly than ours.
"""

import json
import sys
import time

import numpy as np
from pyoptex._seed import set_seed
from pyoptex.doe import fixed_structure
from pyoptex.doe.fixed_structure import Factor, RandomEffect, metric, splitk_plot
from pyoptex.doe.fixed_structure.splitk_plot import metric as plot_metric
from pyoptex.utils.model import model2Y2X, partial_rsm_names


def search(problem: dict, seconds: float) -> list[list[float]]:
    sizes, hard, levels = problem["sizes"], problem["hard"], problem["levels"]
    names = [f"f{n}" for n in range(problem["factors"])]
    # pyoptex's split-plot search, with its update formulas, takes equal plots or no blocks at all.
    has_plots = len(sizes) == 1 or (hard and len(set(sizes)) == 1)
    if has_plots:
        easy_effect = splitk_plot.Plot(level=0, size=sizes[0])
        hard_effect = splitk_plot.Plot(level=1, size=len(sizes), ratio=problem["ratio"])
    else:
        blocks = np.repeat(np.arange(len(sizes)), sizes)
        easy_effect, hard_effect = None, RandomEffect(blocks, problem["ratio"])
    factors = [
        Factor(name, hard_effect if n < hard else easy_effect, type="continuous", levels=levels)
        for n, name in enumerate(names)
    ]
    kind = {"linear": "lin", "interactions": "tfi", "quadratic": "quad"}[problem["model"]]
    to_rows = model2Y2X(partial_rsm_names(dict.fromkeys(names, kind)), factors)
    criterion = getattr(plot_metric if has_plots else metric, f"{problem['criterion']}opt")()
    if has_plots:
        setup = splitk_plot.create_parameters(
            factors, splitk_plot.default_fn(factors, criterion, to_rows)
        )
        create = splitk_plot.create_splitk_plot_design
    else:
        functions = fixed_structure.default_fn(factors, criterion, to_rows)
        setup = fixed_structure.create_parameters(
            factors, functions, sum(sizes), () if hard else (hard_effect,)
        )
        create = fixed_structure.create_fixed_structure_design

    set_seed(0)
    create(setup, n_tries=1)  # not timed, in case it compiles
    best, started = None, time.process_time()
    while time.process_time() - started < seconds:
        design, state = create(setup, n_tries=3)
        if best is None or state.metric > best[0]:
            best = state.metric, design[names].to_numpy().tolist()
    return best[1]


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(search(json.loads(line), float(sys.argv[1]))), flush=True)
