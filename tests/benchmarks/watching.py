"""What the default monitor costs, and how often it draws, in a real Jupyter kernel.

    python tests/benchmarks/watching.py

The cost is the time spent making and sending frames, over the time spent training in the same
fit. The first frame, which is drawn before training starts, is not counted.
"""

import json
import sys

from common import describe_machine, report
from jupyter_client.manager import run_kernel

IN_THE_KERNEL = """
import json, time
from rbm_nb import RBM, datasets
from rbm_nb.base import monitor

frames, draw = [], monitor.Screen.draw
def timed(*arguments):
    start = time.perf_counter()
    draw(*arguments)
    frames.append((start, time.perf_counter()))
monitor.Screen.draw = timed

RBM({hidden}, epochs={epochs}, random_state=0).fit(datasets.mnist().train, monitor=True)
drawing, total = sum(end - start for start, end in frames[1:]), frames[-1][1] - frames[0][1]
print(json.dumps([drawing / (total - drawing), (len(frames) - 1) / total]))
"""


def measure(hidden, epochs):
    printed = []

    def keep(message):
        if message["msg_type"] == "stream" and message["content"]["name"] == "stdout":
            printed.append(message["content"]["text"])

    with run_kernel(extra_arguments=["--IPKernelApp.log_level=ERROR"]) as kernel:
        code = IN_THE_KERNEL.format(hidden=hidden, epochs=epochs)
        reply = kernel.execute_interactive(code, output_hook=keep)["content"]
    assert reply["status"] == "ok", reply
    return json.loads("".join(printed))


def main():
    describe_machine()
    results = []
    for hidden, epochs in [(100, 10), (500, 4)]:
        share, rate = measure(hidden, epochs)
        results.append(report(f"784 × {hidden}, drawing", f"{share:.1%}", "10%", share <= 0.1))
        results.append(report(f"784 × {hidden}, frames a second", f"{rate:.1f}", 2, rate >= 2))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
