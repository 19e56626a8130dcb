"""The same tasks on a Dask cluster.

An import is a Dask result: the bytes of a `.zones` file. They stay with the workers, Dask spills them to disk when
memory is short, and if a worker dies it imports that worker's files again.
"""

import asyncio
import logging
import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from zonestore.analysis.dataset import Opener, Stored, Workers
from zonestore.analysis.outline import Outline
from zonestore.analysis.part import Part, Placement
from zonestore.files.importing import attempt, import_recording, load, needing_room
from zonestore.files.inputs import File, blaming
from zonestore.files.recordings import Recognised, Recording, recognise
from zonestore.model.errors import EngineError, InputError
from zonestore.model.notes import note
from zonestore.store.reader import Store

T = TypeVar("T")

_CONNECT_TIMEOUT_S = 5
_GATHERED_AT_ONCE = 32
# A part that this process reads, as `convert` does, comes over in blocks.
_BLOCK_BYTES = 8 << 20
_BLOCKS_KEPT = 8


class _Imported(NamedTuple):
    name: str
    content: bytes


class DaskEngine:
    def __init__(self, scheduler: Any, resources: ExitStack) -> None:
        try:
            import distributed
        except ImportError as error:
            raise EngineError('a scheduler needs Dask; run: pip install "zonestore[dask]"') from error
        if isinstance(scheduler, distributed.Client):
            self._client = scheduler
        elif isinstance(scheduler, str) and scheduler.strip():
            resources.enter_context(_without_tracebacks())
            try:
                _greet(scheduler)
                client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise EngineError(f"{scheduler}: no Dask scheduler can be reached there: {error}") from error
            self._client = client
            resources.callback(client.close)
        else:
            raise EngineError(f"{scheduler!r} is neither the address of a Dask scheduler nor a distributed.Client")
        if self._client.status != "running":
            raise EngineError(f"the Dask client is {self._client.status}")
        self._address = self._client.scheduler.address
        self._imports: list[Any] = []
        resources.callback(self._release)
        self.block = lru_cache(_BLOCKS_KEPT)(self._block)
        with self._explaining():
            if not self._client.nthreads():
                note(f"{self._address}: the scheduler has no workers yet; waiting for one")

    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]:
        there = self._results(self._submit(_recognise, [pickle.dumps(file) for file in files if not file.piped]))
        return (attempt(recognise, file) if file.piped else next(there) for file in files)

    def load(self, recordings: Sequence[Recording]) -> Iterator[Stored | InputError]:
        # No worker can reach the copy of a pipe, so that is imported here and sent.
        given = [attempt(_imported, one) if one.files[0].piped else one for one in recordings]
        self._imports = self._submit(_import, list(map(pickle.dumps, given)))
        for number, answer in enumerate(self._results(self._submit(_describe, self._imports))):
            if not isinstance(answer, Stored | InputError):
                outline, size = answer
                answer = Stored(outline, _Held(self, number, outline.name, size))
            yield answer

    def workers(self, parts: int) -> Workers:
        return self

    def run(self, task: Callable[[Part], T], parts: Sequence[tuple[Opener, Placement]]) -> Iterator[T]:
        import cloudpickle

        # Pickled, so that Dask does not look for its own objects inside. The task travels once to each worker.
        shared = self._submit(bytes, [cloudpickle.dumps(task)])
        held = [
            self._imports[opener.number] if isinstance(opener, _Held) else pickle.dumps(opener) for opener, _ in parts
        ]
        placements = [pickle.dumps(placement) for _, placement in parts]
        return self._results(self._submit(_answer, shared * len(parts), held, placements))

    def _block(self, number: int, block: int) -> bytes:
        return next(self._results(self._submit(_block_of, [self._imports[number]], [block])))

    def _submit(self, task: Callable[..., object], *columns: Sequence[object]) -> list[Any]:
        if not columns[0]:
            return []
        with self._explaining():
            return self._client.map(task, *columns, pure=False)

    def _results(self, futures: list[Any]) -> Iterator[Any]:
        """In order. An answer waits with its worker until it is wanted, and is dropped there once it has come."""
        waiting = deque(futures)
        del futures
        while waiting:
            with self._explaining():
                batch = self._client.gather([waiting.popleft() for _ in range(min(len(waiting), _GATHERED_AT_ONCE))])
            yield from batch

    def _release(self) -> None:
        self._imports.clear()
        self.block.cache_clear()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            yield
        except KilledWorker as error:
            raise EngineError(
                f"{self._address}: each worker that tried one of the tasks died, perhaps for lack of memory"
            ) from error
        except CancelledError as error:
            raise EngineError(f"{self._address}: the scheduler went away, or the work was cancelled there") from error
        except (ClosedClientError, OSError) as error:
            raise EngineError(f"{self._address}: the work on the cluster was broken off: {error}") from error
        except ImportError as error:
            raise EngineError(f"{self._address}: the cluster needs this same version of zonestore: {error}") from error


class _Held:
    """A part that a worker holds, as a file that a `Store` in this process can read."""

    closed = False

    def __init__(self, engine: DaskEngine, number: int, name: str, size: int) -> None:
        self._engine = engine
        self.number = number
        self._name = name
        self._size = size

    def __call__(self) -> Store:
        return Store(self, self._name)

    def size(self) -> int:
        return self._size

    def read_at(self, length: int, offset: int) -> bytes:
        blocks = range(offset // _BLOCK_BYTES, (offset + length - 1) // _BLOCK_BYTES + 1)
        return b"".join(
            self._engine.block(self.number, block)[max(offset - start, 0) : offset + length - start]
            for block in blocks
            for start in [block * _BLOCK_BYTES]
        )


def _greet(address: str) -> None:
    """A client would wait for ever on a port that is open but belongs to something else."""
    import distributed

    async def identity() -> Any:
        security = distributed.Security().get_connection_args("client")
        async with distributed.rpc(address, timeout=_CONNECT_TIMEOUT_S, connection_args=security) as there:
            return await asyncio.wait_for(there.identity(), _CONNECT_TIMEOUT_S)

    # On a thread of its own, since a notebook already runs an event loop on this one.
    with ThreadPoolExecutor(1) as aside:
        try:
            found = aside.submit(asyncio.run, identity()).result()
        except TimeoutError as error:
            raise OSError(f"no answer in {_CONNECT_TIMEOUT_S} s") from error
    if found["type"] != "Scheduler":
        raise OSError(f"it is the address of a {found['type'].lower()}")


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """A client that loses its scheduler logs a traceback, beside the error that the query raises."""

    def is_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_no_traceback)
    try:
        yield
    finally:
        logger.removeFilter(is_no_traceback)


def _recognise(pickled: bytes) -> Recognised | InputError:
    file: File = pickle.loads(pickled)
    if isinstance(file.place, Path) and not file.place.exists():
        raise EngineError(f"{file.name}: a worker does not find {file.place}; use a shared folder or object storage")
    return attempt(recognise, file)


def _import(pickled: bytes) -> _Imported | Stored | InputError:
    given = pickle.loads(pickled)
    return attempt(_imported if given.sources else load, given) if isinstance(given, Recording) else given


def _imported(recording: Recording) -> _Imported:
    if not recording.sources:
        with recording.files[0].open() as stored:
            return _Imported(recording.name, stored.read())
    with blaming(recording.name), needing_room(recording.name), tempfile.TemporaryFile(prefix="zonestore-") as file:
        import_recording(recording, file)
        file.seek(0)
        return _Imported(recording.name, file.read())


def _store(imported: _Imported) -> Store:
    return Store(pa.BufferReader(imported.content), imported.name)


def _describe(loaded: _Imported | Stored | InputError) -> tuple[Outline, int] | Stored | InputError:
    if not isinstance(loaded, _Imported):
        return loaded
    return attempt(lambda: (Outline.of(_store(loaded)), len(loaded.content)))


def _answer(task: bytes, held: _Imported | bytes, placement: bytes) -> object:
    store = _store(held) if isinstance(held, _Imported) else pickle.loads(held)()
    return pickle.loads(task)(Part(store, pickle.loads(placement)))


def _block_of(imported: _Imported, block: int) -> bytes:
    return imported.content[block * _BLOCK_BYTES : (block + 1) * _BLOCK_BYTES]
