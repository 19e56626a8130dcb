"""`on_dask.py WORKERS COMMAND...` starts a cluster on loopback, and prints the cost and the answer of the command.

Each worker is held to one core, where the system can do that, as it would be on a full machine.
"""

import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client, LocalCluster

# The command is measured from a small process, as its peak memory would start at this one's.
MEASURE = """
import json, sys
from benchmarks.measuring import zonestore
cost = zonestore(*sys.argv[1:], runs=1)
print(json.dumps(vars(cost) | {"answer": cost.answer}))
"""


def hold_to_one_core(dask_worker: object) -> None:
    if hasattr(os, "sched_setaffinity"):
        core = sorted(os.sched_getaffinity(0))[dask_worker.name]
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), [core])


if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=int(sys.argv[1]), threads_per_worker=1, silence_logs=logging.ERROR, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(hold_to_one_core)
        command = [sys.executable, "-c", MEASURE, *sys.argv[2:], "--scheduler", cluster.scheduler_address]
        before = time.process_time()
        cost = json.loads(subprocess.check_output(command))
        # The scheduler is a thread of this process.
        print(json.dumps(cost | {"scheduler_cpu_s": time.process_time() - before}))
