"""Independent pieces of work, done one after the other or on Dask. Results come in the same order."""

import logging
import operator
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from rainahead.runtime.errors import RainaheadError, import_extra
from rainahead.runtime.options import Options

log = logging.getLogger(__name__)
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`. The function, its items and its results must pickle, and it may run twice on an item."""

_QUEUED_PER_WORKER = 2
_THREAD_SETTINGS = ("OMP", "MKL", "OPENBLAS", "NUMBA", "OPENCV_FOR_THREADS")
# Models seed and share their libraries' global state, so a worker with several threads takes turns.
_one_at_a_time = threading.Lock()


class Cluster(Options):
    scheduler: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
    workers: Annotated[int, Field(ge=1, le=256)] | None = None

    @model_validator(mode="after")
    def _is_one_cluster(self) -> Self:
        if self.scheduler and self.workers:
            raise ValueError("Give scheduler for a running cluster or workers for a new one, not both")
        if self.scheduler or self.workers:
            _import_distributed()
        return self

    @contextmanager
    def opened(self) -> Iterator[Map]:
        """With neither a scheduler nor workers, this is plain `map`."""
        if not (self.scheduler or self.workers):
            yield map
            return
        with ExitStack() as stack:
            client = stack.enter_context(_connect(self.scheduler or _start(self.workers or 1, stack)))
            _check_workers(client)
            yield partial(_map_on, client)


def hide_dask() -> None:
    """Until a cluster is asked for. xarray imports Dask wherever it is installed, which slows every start."""
    sys.modules.setdefault("dask", None)  # type: ignore[arg-type]


def _import_distributed() -> Any:
    if sys.modules.get("dask") is None:
        sys.modules.pop("dask", None)
    return import_extra("distributed", extra="cluster", purpose="Running on several workers")


def _start(workers: int, stack: ExitStack) -> str:
    """Processes on this machine that share its cores. Gives the address of their scheduler."""
    import dask
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    threads = {f"{library}_NUM_THREADS": max(1, CPU_COUNT // workers) for library in _THREAD_SETTINGS}
    stack.callback(_restore_environment, dict(os.environ))  # Dask passes settings on by changing ours
    stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": threads}))
    try:
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            memory_limit=None,  # a piece's memory is bounded already, and Dask has nothing to spill
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
    except RuntimeError as error:
        raise RainaheadError(
            f"The workers did not start: {error} Each imports the running script again, so call Rainahead "
            'under `if __name__ == "__main__":`.'
        ) from error
    return stack.enter_context(cluster).scheduler_address


def _restore_environment(earlier: dict[str, str]) -> None:
    for name in os.environ.keys() - earlier.keys():
        del os.environ[name]
    os.environ.update(earlier)


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RainaheadError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` "
            "printed, like tcp://HOST:8786."
        ) from error


def _check_workers(client: Any) -> None:
    """Another release could give other results without a word."""
    if not client.nthreads():
        log.info("Waiting for a worker to join %s.", client.scheduler.address)
        client.wait_for_workers(1)
    own = version("rainahead")
    for worker, found in client.run(version, "rainahead", on_error="return").items():
        if found != own and isinstance(found, str | ImportError):
            has = f"Rainahead {found}" if isinstance(found, str) else "no Rainahead"
            raise RainaheadError(f"The worker {worker} has {has}. Install Rainahead {own} on every worker.")


def _map_on(client: Any, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Few pieces are queued at a time, so that results never pile up."""
    import cloudpickle
    import dask
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    # As a task, unlike scattered data, it is made again if its worker dies. As bytes, it passes through
    # a scheduler that has no Rainahead.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        job = client.submit(pickle.loads, cloudpickle.dumps(partial(_run, function)), pure=False)
    queued: deque[Any] = deque()
    try:
        for item in items:
            queued.append(client.submit(operator.call, job, pickle.dumps(item), pure=False))
            while len(queued) > _QUEUED_PER_WORKER * max(1, len(client.nthreads())):
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    except KilledWorker as error:
        raise RainaheadError(
            "One piece of the work killed every worker that tried it. Give each worker more memory."
        ) from error
    except RainaheadError:
        for piece in queued:  # let them end, or they would write into a folder that is being removed
            piece.exception()
        raise
    except Exception as error:  # a client without its scheduler fails in many ways
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise RainaheadError("The Dask scheduler went away. Start it, and run the command again.") from error


def _run(function: Callable[[Any], Any], item: bytes) -> Any:
    with _one_at_a_time:
        return function(pickle.loads(item))
