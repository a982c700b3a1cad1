"""Jobs for the tests of the pool. Workers import them by name."""

import asyncio
import os
import time
from pathlib import Path

import psutil

from app.workers import Workers, save_checkpoint, send_progress
from bandit.models.plans import PlanRequest


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def checkpoint_then_hang(value, seconds):
    save_checkpoint("an earlier value", time.monotonic() + 600)
    send_progress("halfway")
    save_checkpoint(value, time.monotonic() + seconds)
    time.sleep(600)


def announce_then_spin(path):
    """Spins in native code that never lets go of the interpreter lock."""
    Path(f"{path}.part").write_text(str(os.getpid()))
    Path(f"{path}.part").rename(path)
    sum(range(10**14))


def read_file(file):
    file.seek(0)
    return file.read()


def run_a_spinning_job(path):
    asyncio.run(Workers(1, 0).run(announce_then_spin, path, time_limit=600))


class EndlessPlan(PlanRequest):
    def solve(self):
        time.sleep(600)
