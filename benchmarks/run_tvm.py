"""Tune one batched float32 matmul with Apache TVM's MetaSchedule, and print its GFLOP/s.

Usage: run_tvm.py BATCH ROWS DEPTH COLUMNS TRIALS. As in a plan, the weights may be packed for free.
"""

import logging
import os
import sys
import tempfile
from typing import Any

import numpy as np

THREADS = 2
TRIALS_IN_A_ROUND = 16
FAILED = 1e9  # TVM records a failure as a run of more seconds than this.


def build(module: Any, target: Any, _parameters: object) -> Any:
    """TVM's own first loads its tensor intrinsics, which can take a worker's whole time limit.

    No float32 schedule for x86 uses them.
    """
    from tvm import driver
    from tvm.s_tir import transform

    without_packing = transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)
    return driver.build(without_packing(module), target=target)


def main() -> None:
    os.environ["TVM_NUM_THREADS"] = str(THREADS)  # TVM reads it as it loads.
    import tvm
    from tvm import te
    from tvm.s_tir import meta_schedule

    logging.disable(logging.INFO)
    batch, rows, depth, columns, trials = map(int, sys.argv[1:])
    x = te.placeholder((batch, rows, depth), name="x")
    w = te.placeholder((batch, depth, columns), name="w")
    k = te.reduce_axis((0, depth), name="k")
    y = te.compute(
        (batch, rows, columns),
        lambda b, i, j: te.sum(x[b, i, k] * w[b, k, j], axis=k),
        attrs={"layout_free_placeholders": [w]},
    )
    function = te.create_prim_func([x, w, y])
    processor = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": THREADS})
    with tempfile.TemporaryDirectory() as folder:
        database = meta_schedule.tune_tir(
            function,
            target,
            folder,
            trials,
            num_trials_per_iter=TRIALS_IN_A_ROUND,
            builder=meta_schedule.builder.LocalBuilder(max_workers=THREADS, f_build=build),
            num_tuning_cores=THREADS,
            seed=0,
        )
        # Its own best measurement, which leaves the packing out.
        records = database.get_all_tuning_records()
        seconds = min(np.mean([float(s) for s in record.run_secs]) for record in records)
    if seconds >= FAILED:
        sys.exit("none of MetaSchedule's candidates has run")
    print(2e-9 * batch * rows * depth * columns / seconds)


if __name__ == "__main__":
    main()
