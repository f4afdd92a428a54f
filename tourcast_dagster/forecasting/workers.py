"""Job execution: in this process while that is faster, then in worker processes, or on a Dask cluster."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pickle import PicklingError
from threading import Thread, current_thread, main_thread
from time import perf_counter, sleep
from warnings import catch_warnings

from threadpoolctl import threadpool_limits

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.forecasting.fitting import Job, JobResult, run_job

# Starting workers costs a few seconds of imports, so less work than this finishes sooner without them.
_MIN_PARALLEL_SECONDS = 8.0
# Even the fastest models exceed `_MIN_PARALLEL_SECONDS` for this many fits.
_MIN_PARALLEL_FITS = 10_000
# Each shard of a date recomputes that date's features, so only a date with this many markets is sharded.
_MIN_MARKETS_TO_SHARD = 400

CompletedJobs = Iterator[tuple[Job, JobResult]]


@dataclass(frozen=True)
class Runner:
    workers: int | None = None
    scheduler: str | None = None

    def run_jobs(self, jobs: Sequence[Job]) -> CompletedJobs:
        """Yield each job, or each shard of it, with its result, in order of completion."""
        if self.scheduler and jobs:
            yield from _run_on_cluster(jobs, self.scheduler)
            return
        worker_count = self.workers or _count_cores()
        pending = _shard_jobs(jobs, worker_count)
        seconds_per_fit: list[float] = []
        while pending and (worker_count == 1 or not _should_use_workers(pending, seconds_per_fit)):
            job, start_time = pending.pop(), perf_counter()
            _, result = _run_indexed_job(0, job)
            seconds_per_fit.append((perf_counter() - start_time) / job.size)
            yield job, result
        if pending:
            yield from _run_in_processes(pending, worker_count)


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _shard_jobs(jobs: Sequence[Job], worker_count: int) -> list[Job]:
    """Shard large jobs so that none greatly exceeds one worker's share. The result is in ascending size."""
    size_per_worker = sum(job.size for job in jobs) / worker_count
    shards = []
    for job in jobs:
        count = max(round(job.size / size_per_worker), 1) if len(job.horizons) >= _MIN_MARKETS_TO_SHARD else 1
        shards += [replace(job, shard_index=index, shard_count=count) for index in range(count)]
    return sorted(shards, key=lambda job: job.size)


def _should_use_workers(pending: Sequence[Job], seconds_per_fit: Sequence[float]) -> bool:
    fit_count = sum(job.size for job in pending)
    # The first job's time includes imports and compilation, so it is not used as an estimate.
    estimated_seconds = seconds_per_fit[-1] * fit_count if len(seconds_per_fit) > 1 else 0
    return len(pending) > 1 and (fit_count >= _MIN_PARALLEL_FITS or estimated_seconds > _MIN_PARALLEL_SECONDS)


def _run_in_processes(jobs: Sequence[Job], worker_count: int) -> CompletedJobs:
    from joblib import parallel_config
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    # joblib reuses workers only while `initargs` are equal, so a plug-in on a new `sys.path` gets new workers.
    initargs = (os.getpid(), tuple(sys.path))
    try:
        with parallel_config("loky", inner_max_num_threads=1, initializer=_exit_with_parent, initargs=initargs):
            yield from _run_with_joblib(jobs, worker_count)
    except TerminatedWorkerError:
        raise TourcastError(
            "A worker process was killed, most likely for lack of memory. Finished fits are kept: "
            "run again, with fewer `workers` in tourcast.toml if it recurs."
        ) from None
    except PicklingError as error:
        raise TourcastError(
            "A model object cannot be sent to worker processes. Pass it as package.module:name, or set workers=1."
        ) from error


def _run_on_cluster(jobs: Sequence[Job], scheduler: str) -> CompletedJobs:
    from distributed import Client
    from joblib import parallel_config

    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(scheduler))
        except OSError:
            raise TourcastError(f"No Dask scheduler answers at {scheduler}. Start it, or unset `scheduler`.") from None
        stack.enter_context(parallel_config("dask"))
        thread_count = max(sum(client.nthreads().values()), 2)
        yield from _run_with_joblib(_shard_jobs(jobs, thread_count), thread_count)


def _run_with_joblib(jobs: Sequence[Job], worker_count: int) -> CompletedJobs:
    from joblib import Parallel, delayed

    calls = (delayed(_run_indexed_job)(index, jobs[index]) for index in reversed(range(len(jobs))))
    parallel = Parallel(worker_count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    with _ignore_sigint():
        results = parallel(calls)
    try:
        for index, result in results:
            yield jobs[index], result
    finally:
        # joblib warns about the jobs that an error or Ctrl-C cancels.
        with catch_warnings(action="ignore"):
            results.close()


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Workers started in this context ignore Ctrl-C, and so print no tracebacks. This process terminates them."""
    with ExitStack() as stack:
        if current_thread() is main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


def _run_indexed_job(index: int, job: Job) -> tuple[int, JobResult]:
    with threadpool_limits(1):
        return index, run_job(job)


def _exit_with_parent(parent_pid: int, _import_path: Sequence[str]) -> None:
    """By default, joblib's workers outlive a parent that was killed."""
    import psutil

    def poll_parent() -> None:
        try:
            process = psutil.Process(parent_pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                sleep(0.25)
        finally:
            os._exit(1)

    Thread(target=poll_parent, daemon=True).start()
