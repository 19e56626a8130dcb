"""The same tasks on a Dask cluster.

An import is a Dask result: the bytes of a `.zones` file. They stay with the workers, Dask spills them to disk when
memory is short, and if a worker dies it imports that worker's files again.

Tasks and their results travel as bytes. So the scheduler needs no zonestore, and a worker can say that it lacks this
build before it unpacks anything: one that fails to unpack a task would leave it waiting for ever.
"""

import asyncio
import logging
import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from zonestore.inputs.files import File, blaming
from zonestore.inputs.importing import attempt, import_recording
from zonestore.inputs.loading import Loaded, load
from zonestore.inputs.recordings import Recognised, Recording, recognise
from zonestore.model.errors import EngineError, InputError
from zonestore.query.dataset import Opener, PartHandle, Workers
from zonestore.query.metadata import PartMetadata
from zonestore.query.part import Part, Placement
from zonestore.runtime.builds import build
from zonestore.runtime.notes import note
from zonestore.runtime.pool import submit
from zonestore.runtime.scratch import nameless_file
from zonestore.store.reader import Store

T = TypeVar("T")

_CONNECT_TIMEOUT_S = 5
_GATHERED_AT_ONCE = 32
_WORKER_CHECK_S = 1
# Long enough for a worker that died to be started again.
_WAIT_FOR_WORKER_S = 60
# A part that this process reads, as `convert` does, comes over in blocks.
_BLOCK_BYTES = 8 << 20
_BLOCKS_KEPT = 8


# What a worker keeps of an input: its name, and the bytes and notes of its import; or else None and a pickled answer.
_Kept = tuple[str | None, bytes, Sequence[str]]


class DaskEngine:
    def __init__(self, scheduler: Any, resources: ExitStack) -> None:
        self._process = os.getpid()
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
            resources.callback(self._close)
        else:
            raise EngineError(f"{scheduler!r} is neither the address of a Dask scheduler nor a distributed.Client")
        if self._client.status != "running":
            raise EngineError(f"the Dask client is {self._client.status}")
        self._address = self._client.scheduler.address
        self._imports: list[Any] = []
        resources.callback(self._release)
        self.block = lru_cache(_BLOCKS_KEPT)(self._block)
        self._on_worker = _checking_build(build())
        with self._explaining():
            self._check_python()
            self._had_workers = bool(self._client.run(self._on_worker, None))
        if not self._had_workers:
            note(f"{self._address}: the scheduler has no workers yet; waiting for one")

    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]:
        there = self._results(self._submit(_recognise, [pickle.dumps(file) for file in files if not file.piped]))
        return (attempt(recognise, file) if file.piped else next(there) for file in files)

    def load(self, recordings: Sequence[Recording]) -> Iterator[Loaded | InputError]:
        # No worker can reach the copy of a pipe or of a compressed archive, so that is imported here and sent.
        given = [_keep(one) if one.files[0].piped else pickle.dumps(one) for one in recordings]
        self._imports = self._submit(_import, given)
        for number, answer in enumerate(self._results(self._submit(_describe, self._imports))):
            if not isinstance(answer, Loaded | InputError):
                metadata, size, notes = answer
                answer = Loaded(PartHandle(metadata, _Held(self, number, metadata.name, size)), notes)
            yield answer

    def workers(self, parts: int) -> Workers:
        return self

    def run(self, task: Callable[[Part], T], parts: Sequence[tuple[Opener, Placement]]) -> Iterator[T]:
        import cloudpickle

        # Pickled, so that Dask does not look for its own objects inside. The task travels once to each worker.
        shared = self._submit(_as_it_is, [cloudpickle.dumps(task)])
        held = [
            self._imports[opener.number] if isinstance(opener, _Held) else (None, pickle.dumps(opener), ())
            for opener, _ in parts
        ]
        placements = [pickle.dumps(placement) for _, placement in parts]
        return self._results(self._submit(_answer, shared * len(parts), held, placements))

    def _block(self, number: int, block: int) -> bytes:
        return next(self._results(self._submit(_block_of, [self._imports[number]], [block])))

    def _submit(self, task: Callable[..., object], *columns: Sequence[object]) -> list[Any]:
        if not columns[0]:
            return []
        with self._explaining():
            return self._client.map(self._on_worker, [task.__name__] * len(columns[0]), *columns, pure=False)

    def _results(self, futures: list[Any]) -> Iterator[Any]:
        """In order. An answer waits with its worker until it is wanted, and is dropped there once it has come."""
        waiting = deque(futures)
        del futures
        while waiting:
            with self._explaining():
                batch = self._gather([waiting.popleft() for _ in range(min(len(waiting), _GATHERED_AT_ONCE))])
            yield from map(pickle.loads, batch)

    def _gather(self, futures: list[Any]) -> list[bytes]:
        """Dask itself would wait for a worker for ever, and without a word."""
        gathering = asyncio.run_coroutine_threadsafe(self._gathered(futures), self._client.loop.asyncio_loop)
        alone_since_s = None
        try:
            while not wait([gathering], _WORKER_CHECK_S).done:
                if self._client.nthreads():
                    self._had_workers, alone_since_s = True, None
                elif self._had_workers and alone_since_s is None:
                    alone_since_s = time.monotonic()
                    note(f"{self._address}: the last worker is gone; waiting {_WAIT_FOR_WORKER_S} s for another")
                elif alone_since_s and time.monotonic() > alone_since_s + _WAIT_FOR_WORKER_S:
                    raise EngineError(f"{self._address}: the last worker is gone, and no other has come")
            return gathering.result()
        finally:
            gathering.cancel()

    async def _gathered(self, futures: list[Any]) -> list[bytes]:
        return await self._client.gather(futures, asynchronous=True)

    def _check_python(self) -> None:
        """Dask sends functions as bytecode, which another Python would crash on."""
        versions = self._client.get_versions()
        ours = ".".join(map(str, sys.version_info[:2]))
        for name, there in {"the scheduler": versions["scheduler"], **versions["workers"]}.items():
            if not (theirs := there["packages"]["python"]).startswith(f"{ours}."):
                raise EngineError(f"{self._address}: {name} runs Python {theirs}, and this is {ours}")

    def _close(self) -> None:
        # A forked child shares the connection with its parent.
        if self._process == os.getpid():
            self._client.close()

    def _release(self) -> None:
        self._imports.clear()
        self.block.cache_clear()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        if self._process != os.getpid():
            raise EngineError("a forked process cannot use its parent's Dask client; start workers with `spawn`")
        try:
            yield
        except KilledWorker as error:
            raise EngineError(
                f"{self._address}: each worker that tried one of the tasks died, perhaps for lack of memory"
            ) from error
        except CancelledError as error:
            raise EngineError(f"{self._address}: the scheduler went away, or the work was cancelled there") from error
        except (ClosedClientError, OSError) as error:
            raise EngineError(f"{self._address}: the work on the cluster was interrupted: {error}") from error
        except ImportError as error:
            raise EngineError(f"{self._address}: {error}; install this same build on each worker") from error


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

    try:
        # On the pool, since a notebook already runs an event loop on this thread.
        found = submit(asyncio.run, identity()).result()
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


def _checking_build(ours: str) -> Callable[..., object]:
    """The function that runs the tasks below, by name. As a local one it is sent whole, and needs no import."""
    module, builds = __name__, build.__module__

    def zonestore(task: str | None, *arguments: object) -> object:
        import socket
        from importlib import import_module

        try:
            theirs = f"zonestore {import_module(builds).build()}"
        except ModuleNotFoundError:
            theirs = "no zonestore" if sys.modules.get("zonestore") is None else "another zonestore"
        if theirs != f"zonestore {ours}":
            raise ImportError(f"a worker on {socket.gethostname()} has {theirs}, and this is version {ours}")
        return task and getattr(import_module(module), task)(*arguments)

    return zonestore


def _as_it_is(task: bytes) -> bytes:
    return task


def _recognise(pickled: bytes) -> bytes:
    file: File = pickle.loads(pickled)
    if isinstance(file.origin, Path) and not file.origin.exists():
        raise EngineError(f"{file.name}: a worker does not find {file.origin}; use a shared folder or object storage")
    return pickle.dumps(attempt(recognise, file))


def _import(given: bytes | _Kept) -> _Kept:
    return _keep(pickle.loads(given)) if isinstance(given, bytes) else given


def _keep(recording: Recording) -> _Kept:
    in_place = not recording.sources and not recording.files[0].piped
    loaded = attempt(load, recording) if in_place else attempt(_imported, recording)
    return (None, pickle.dumps(loaded), ()) if isinstance(loaded, Loaded | InputError) else loaded


def _imported(recording: Recording) -> _Kept:
    if not recording.sources:
        with recording.files[0].open() as stored:
            return recording.name, stored.read(), ()
    with blaming(recording.name), nameless_file() as file:
        notes = import_recording(recording, file).notes
        file.seek(0)
        return recording.name, file.read(), notes


def _describe(kept: _Kept) -> bytes:
    name, content, notes = kept
    if name is None:
        return content
    return pickle.dumps(attempt(lambda: (PartMetadata.of(Store(pa.BufferReader(content), name)), len(content), notes)))


def _answer(task: bytes, kept: _Kept, placement: bytes) -> bytes:
    name, content, _ = kept
    store = pickle.loads(content)() if name is None else Store(pa.BufferReader(content), name)
    return pickle.dumps(pickle.loads(task)(Part(store, pickle.loads(placement))))


def _block_of(kept: _Kept, block: int) -> bytes:
    return pickle.dumps(kept[1][block * _BLOCK_BYTES : (block + 1) * _BLOCK_BYTES])
