"""submitit: a throttled array, a function that fails, two nodes, and a checkpoint at the time limit."""

import os
import time

import submitit


def executor(**parameters):
    found = submitit.AutoExecutor(folder="submitit")
    assert found.cluster == "slurm", found.cluster
    found.update_parameters(**{"timeout_min": 5, **parameters})
    return found


def square(number):
    started = time.time()
    time.sleep(1)
    return number * number, started, time.time()


def fail():
    raise ValueError("on purpose")


def place():
    job = submitit.JobEnvironment()
    return job.global_rank, job.node, job.num_tasks, os.environ["BERTH_NODE"]


class Counter:
    """Counts for longer than half of its minute, when it is warned."""

    def __init__(self):
        self.count = 0

    def __call__(self):
        first = self.count
        while self.count < 45:
            time.sleep(1)
            self.count += 1
        return first, os.environ["SLURM_JOB_ID"], os.environ.get("SLURM_RESTART_COUNT")

    def checkpoint(self):
        return submitit.helpers.DelayedSubmission(self)


jobs = executor(slurm_array_parallelism=2).map_array(square, range(6))
results = [job.result() for job in jobs]
at_once = max(sum(start <= moment < end for _, start, end in results) for _, moment, _ in results)
assert [result[0] for result in results] == [0, 1, 4, 9, 16, 25] and at_once == 2, results
print(f"submitit {submitit.__version__}: the array {jobs[0].job_id}… ran at most {at_once} at once")

job = executor().submit(fail)
assert "on purpose" in str(job.exception())
while job.get_info("force")["State"] == "RUNNING":
    time.sleep(0.2)
assert job.state == "FAILED", job.state
print(f"submitit: {job.job_id} is {job.state}, and its exception came back")

places = executor(nodes=2, tasks_per_node=2).submit(place).results()
assert [it[:3] for it in places] == [(0, 0, 4), (1, 0, 4), (2, 1, 4), (3, 1, 4)], places
assert len({it[3] for it in places}) == 2, places
print(f"submitit: four ranks ran on {', '.join(it[3] for it in places)}")

job = executor(timeout_min=1).submit(Counter())
first, job_id, restarts = job.result()
assert first > 0 and job_id == job.job_id and restarts == "1", (first, job_id, restarts)
print(f"submitit: {job_id} was warned of its time limit, and resumed from {first} under the same id")
