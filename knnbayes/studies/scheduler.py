"""Tasks on a Dask cluster, through the same calls as `Workers`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.workers import Item, Result, Workers
from knnbayes.version import __version__

log = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 15


@dataclass(frozen=True, kw_only=True)
class ClusterWorkers(Workers):
    scheduler: str

    def _results(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        distributed = import_extra("distributed", "dask", "--scheduler")
        try:
            client = distributed.Client(self.scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at --scheduler {self.scheduler}: {error}") from error
        with client:
            if not client.nthreads():
                log.warning(f"The scheduler at {self.scheduler} has no workers yet. Waiting for some.")
            # The data travel once, as the result of a task: unlike scattered data, that survives a worker's death.
            parcel = client.submit(_unpack, _Parcel(task, __version__), pure=False)
            futures = [
                client.submit(_run, parcel, item, pure=False, priority=-place) for place, item in enumerate(items)
            ]
            for future in futures:
                yield future.result()


@dataclass
class _Parcel:
    task: Callable[[Any], Any]
    version: str


def _unpack(parcel: _Parcel) -> _Parcel:
    return parcel


def _run(parcel: _Parcel, item: Any) -> Any:
    if parcel.version != __version__:
        raise InputError(f"a Dask worker has knnbayes {__version__}, and this is {parcel.version}: install the same")
    threadpool_limits(1)
    return parcel.task(item)
