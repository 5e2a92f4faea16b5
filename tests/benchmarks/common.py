"""What the benchmark scripts share."""

import os
import platform
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info


def describe_machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    print(
        f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores; NumPy "
        f"{np.__version__}; {blas['internal_api']} {blas.get('architecture', '')}, "
        f"{blas['num_threads']} threads"
    )


def report(what, figure, target, met):
    """Print one result beside its target, and return whether the target was met."""
    aim = "" if target is None else f" (target: {target})"
    print(f"{'ok  ' if met else 'MISS'}  {what}: {figure}{aim}", flush=True)
    return met
