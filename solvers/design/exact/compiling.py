"""Compiles the inner loops with Numba, once for an installation.

Importing this loads the compiler, which takes most of a second. So the modules of kernels, whose
names end in `_kernel`, are imported only by a request that needs them.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from solvers.design.exact.kernels import folder

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which would cost more than their work.
# Their sums may be taken in any order, and no result may be NaN; infinities are allowed.
_OPTIONS = {
    "_nrt": False,
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp", "nnan"},
}


def inner(function: Function) -> Function:
    """Compile a function with Numba, for calls from other compiled functions only."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function with Numba by inlining it into its caller, which shortens compilation.

    The compiler goes over all that a function calls again, so each layer of calls costs seconds.
    """
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls with Numba, and cache its machine code on disk."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder())
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = usual


class _Notice(event.Listener):  # type: ignore[misc]
    """Logs why a first request takes long, when Numba compiles. A load from cache logs nothing."""

    def on_start(self, compiling: Any) -> None:
        dispatcher = compiling.data["dispatcher"]
        is_entry = not dispatcher.targetoptions.get("no_cpython_wrapper")
        if is_entry and dispatcher.py_func.__module__.startswith("solvers."):
            logging.getLogger("nextarm").warning(
                "Compiling nextarm's %s. That takes some seconds, once for this installation.",
                dispatcher.py_func.__name__.replace("_", " "),
            )

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Notice())
