"""dask-jobqueue: scale up, compute, and scale down."""

import os
import subprocess
import time

import dask_jobqueue
from distributed import Client


def queued():
    return subprocess.check_output(["squeue", "--noheader", "--name", "dask-worker"], text=True).splitlines()


if __name__ == "__main__":
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with dask_jobqueue.SLURMCluster(
        cores=1, memory="1GB", walltime="00:10:00", log_directory="dask", scheduler_options=loopback
    ) as cluster, Client(cluster) as client:
        cluster.scale(jobs=3)
        client.wait_for_workers(3, timeout=120)
        total = sum(client.gather(client.map(lambda number: number * number, range(1000))))
        jobs = set(client.run(lambda: os.environ["SLURM_JOB_ID"]).values())
        assert total == 332_833_500 and len(jobs) == len(queued()) == 3, (total, jobs)

        cluster.scale(0)
        deadline = time.time() + 60
        while queued():
            assert time.time() < deadline, queued()
            time.sleep(0.5)
        print(f"dask-jobqueue {dask_jobqueue.__version__}: 3 jobs came up, summed {total}, and are gone")
