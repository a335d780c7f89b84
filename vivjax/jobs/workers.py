"""Spread work over other processes: this machine's, or a Dask cluster's. A scheduler imports this, so it stays light.

Workers only return results. They write nothing that another try could not write again, so any of them may die.
"""

import hashlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from vivjax.errors import InputError

Work = Callable[[Sequence[Any]], list]  # From some items to their results.
Map = Callable[[Iterable[Sequence[Any]]], Iterator[Any]]  # From tasks of several items to results, in any order.
Lost = Callable[[Any], Any]  # The result of an item that kills every worker that takes it.
WORKER_BYTES = 2 << 30
CONNECT_S = 15
MOST_QUEUED = 2048  # Tasks on a cluster. An adaptive one grows by what is waiting.
DIED = "its worker died each time it was tried, perhaps for lack of memory"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def affordable_workers() -> int:
    """One a core, as far as the memory goes."""
    if not hasattr(os, "sysconf"):
        return min(cores(), 4)
    return max(min(cores(), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // WORKER_BYTES), 1)


@cache
def code_digest() -> str:
    """Tells one installation's code and shipped weights from another's, which a version number does not."""
    root, total = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted([*root.rglob("*.py"), *root.glob("weights/*.npz")], key=Path.as_posix):
        if path.parent.name != "_configs":
            total.update(path.read_bytes())
    return total.hexdigest()[:16]


@contextmanager
def processes(work: Work, lost: Lost, count: int) -> Iterator[Map]:
    """`count` processes on this machine, which end with this one however it ends."""
    pools: list[ProcessPoolExecutor] = []
    packed = pickle.dumps(work)  # Starting a process waits until it has read its arguments, and bytes need no import.

    def restart() -> None:
        pools[:] = [ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start, (packed,))]
        try:
            for started in [pools[0].submit(os.getpid) for _ in range(count)]:
                started.result()
        except BrokenProcessPool as error:
            raise InputError(
                'Worker processes cannot start. In a script, put the call under `if __name__ == "__main__":`. '
                "Or use one process, with --jobs 1."
            ) from error

    def run(tasks: Iterable[Sequence[Any]]) -> Iterator[Any]:
        waiting, running = deque(tasks), dict[Future, Sequence[Any]]()
        while waiting or running:
            try:
                while waiting and len(running) < 2 * count:
                    future = pools[0].submit(_work_here, waiting[0])
                    running[future] = waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield from future.result()
                    del running[future]
            except BrokenProcessPool:
                restart()
                for item in (item for task in running.values() for item in task):  # Alone, to find the culprit.
                    try:
                        yield from pools[0].submit(_work_here, [item]).result()
                    except BrokenProcessPool:
                        yield lost(item)
                        restart()
                running.clear()

    try:
        restart()
        yield run
    finally:
        pools[0].shutdown(cancel_futures=True)


_WORK: list[bytes] = []  # Of this process, if it is a worker.


def _start(work: bytes) -> None:
    """Each keeps to one CPU thread. Several could not share an accelerator's memory."""

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, lambda *_: os._exit(1))
    threading.Thread(target=end_with_parent, daemon=True).start()
    os.environ.update(PJRT_NPROC="1", JAX_PLATFORMS="cpu")
    if "jax" in sys.modules:  # The caller's script imported it.
        sys.modules["jax"].config.update("jax_platforms", "cpu")
    _WORK.append(work)


def _work_here(items: Sequence[Any]) -> list:
    return _unpacked(_WORK[0])(items)


@contextmanager
def cluster(work: Work, lost: Lost, scheduler: Any) -> Iterator[Map]:
    """The workers of a Dask scheduler: its address, its scheduler file, a cluster object or a `Client`."""
    from vivjax.records.formats.extras import from_extra

    distributed = from_extra("distributed", "cluster")
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            client = stack.enter_context(_connect(distributed, scheduler))
        # As bytes, so that the scheduler need not load JAX; and as a task, which outlives any worker.
        packed = client.submit(bytes, pickle.dumps(work), pure=False)

        def submit(task: Sequence[Any]) -> Any:
            return client.submit(_work_there, code_digest(), packed, pickle.dumps(task), pure=False)

        def run(tasks: Iterable[Sequence[Any]]) -> Iterator[Any]:
            waiting, running = deque(tasks), dict[Any, Sequence[Any]]()
            finished = distributed.as_completed(loop=client.loop)
            try:
                while waiting or running:
                    while waiting and len(running) < MOST_QUEUED:
                        future = submit(waiting[0])
                        running[future] = waiting.popleft()
                        finished.add(future)
                    task = running.pop(future := next(finished))
                    try:
                        yield from pickle.loads(future.result())
                    except distributed.KilledWorker:
                        if len(task) == 1:
                            yield lost(task[0])
                        else:
                            waiting.extend([item] for item in task)
            except (
                OSError,
                distributed.CancelledError,
                import_module("distributed.client").ClosedClientError,
            ) as error:
                raise InputError(
                    f"{scheduler}: the cluster was lost ({' '.join(str(error).split())}). "
                    "Run the same command again, and it resumes."
                ) from error
            except (ImportError, RuntimeError) as error:
                cause = " ".join(str(error).split())[:200]
                raise InputError(
                    f"{scheduler}: the cluster cannot run the work ({cause}). "
                    "Start its scheduler and workers in an environment with this same vivjax."
                ) from error

        yield run


def _connect(distributed: Any, scheduler: Any) -> Any:
    place = os.fspath(scheduler) if isinstance(scheduler, os.PathLike) else scheduler
    is_file = isinstance(place, str) and place.endswith(".json")
    if is_file and not os.path.isfile(place):
        raise InputError(f"{place}: no such scheduler file. Start `dask scheduler --scheduler-file {place}` first.")
    try:
        where = {"scheduler_file" if is_file else "address": place}
        return distributed.Client(**where, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{place}: no Dask scheduler answers there ({error}). "
            "Give the address that `dask scheduler` printed, such as tcp://HOST:8786."
        ) from error


def _work_there(code: str, work: bytes, items: bytes) -> bytes:
    if code != code_digest():
        raise InputError("A worker has another build of vivjax, and its results would differ. Install the same on all.")
    return pickle.dumps(_unpacked(work)(pickle.loads(items)))


@lru_cache(1)
def _unpacked(work: bytes) -> Work:
    return pickle.loads(work)
