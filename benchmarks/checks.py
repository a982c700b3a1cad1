"""Give the simulated benchmarks their shared command line, and print their figures.

Other benchmarks import this module; it is not run by itself.
"""

import argparse
import math

import numpy as np


def show_mean(label, expected, values):
    error = np.std(values) / math.sqrt(len(values))
    show(label, f"{np.mean(values):,.1f} ± {error:,.1f}", expected, len(values))


def show_rate(label, expected, flags):
    error = np.std(flags) / math.sqrt(len(flags))
    show(label, f"{np.mean(flags):.1%} ± {error:.1%}", expected, len(flags))


def show_median(label, expected, values, form=",.0f"):
    """Print the median, with a standard error that is estimated from the quantiles around it."""
    step = 0.5 / math.sqrt(len(values))
    low, median, high = np.quantile(values, [0.5 - step, 0.5, 0.5 + step], method="nearest")
    show(label, f"{median:{form}} ± {(high - low) / 2:{form}}", expected, len(values))


def show(label, found, expected, runs):
    print(f"{label:<66}{found:>22}   expected {expected:<18}{runs:>6} runs", flush=True)


def run_checks(description, *checks):
    """Run the checks that the command line names, or else all of them.

    Each check is called with `seeds`, a function that turns its full number of runs into the seeds
    to use. With `--share`, those are fewer.
    """
    named = {check.__name__: check for check in checks}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(named)}; default all")
    parser.add_argument("--share", type=float, default=1.0, help="the part of the runs to make")
    arguments = parser.parse_args()
    for name in arguments.checks or named:
        named[name](lambda runs: range(math.ceil(runs * arguments.share)))
