"""How long it takes to refuse work that would not fit under a memory cap of 1 GB. Linux only."""

import sys
from pathlib import Path
from time import perf_counter

sys.path.insert(0, str(Path(__file__).parent.parent))

from oversized import cap_memory, requests  # noqa: E402

if __name__ == "__main__":
    cases, seconds = list(requests()), {}
    cap_memory()
    for label, _, call in cases:
        start = perf_counter()
        try:
            call()
        except ValueError:
            seconds[label] = perf_counter() - start
    slowest = max(seconds, key=seconds.get)
    print(f"Refused {len(seconds)} of {len(cases)}. Slowest: {slowest}, {seconds[slowest]:.3f} s.")
    sys.exit(len(seconds) < len(cases) or seconds[slowest] >= 1)
