"""Time a suite model in PyTorch on the GPU. Prints its milliseconds, eager and as a CUDA graph.

The input stays on the GPU. cuDNN may time its engines, and BatchNorm is left as users have it.
"""

import argparse
import functools
import json
import statistics
from collections.abc import Callable

import torch

from suite import SUITE, FirstOutput

WARM_UPS = 5
RUNS = 30


def median_ms(run: Callable[[], object]) -> float:
    times = []
    for _ in range(WARM_UPS + RUNS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return float(statistics.median(times[WARM_UPS:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SUITE)
    parser.add_argument("--tf32", action="store_true")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = arguments.tf32
    model, x = SUITE[arguments.name]()
    model, x = model.eval().cuda(), x.cuda()
    run = functools.partial(model, x)
    if isinstance(model, FirstOutput) and not x.is_floating_point():
        # Without a mask, BERT would copy one from the host, which a capture forbids.
        mask = torch.zeros(1, 1, x.shape[1], x.shape[1], device="cuda")
        run = functools.partial(model.model, x, attention_mask=mask)
    # A line for each, since a model that cannot be captured still has the first.
    print(json.dumps(median_ms(run)), flush=True)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    print(json.dumps(median_ms(graph.replay)))


if __name__ == "__main__":
    main()
