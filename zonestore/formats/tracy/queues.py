"""The contexts and tracks that one GPU context of a capture stands for."""

from typing import Any

from zonestore.ingest import Context, Ingest, Track

# The CUDA back end reports all of a process's GPUs as one context. It gives each stream a timeline, under a made-up
# thread id: that of the CUDA context, which counts from 1, times this, plus 16 bits of the stream's.
_PER_CUDA_CONTEXT = 100_000
_LAST_STREAM = 0xFFFF
# A wait for a whole CUDA context or for an event belongs to no stream.
_WAITS = {0: "context waits", _LAST_STREAM: "event waits"}


class Queues:
    """Declares each when it is first asked for."""

    def __init__(self, ingest: Ingest, number: int, name: str, **facts: Any) -> None:
        self._ingest = ingest
        self._number = number
        self._name = name
        self._facts = facts
        self._contexts: dict[str, Context] = {}
        self._whole: Track | None = None

    @property
    def is_declared(self) -> bool:
        return bool(self._contexts)

    def whole(self) -> Track:
        """Outside CUDA a context is one queue, and a timeline is what one thread recorded for it."""
        self._whole = self._whole or self._ingest.track(self._context(self._name), self._name, str(self._number))
        return self._whole

    def cuda_stream(self, thread: int, thread_name: str) -> Track:
        cuda_context, stream = divmod(thread, _PER_CUDA_CONTEXT)
        if thread_name != str(thread) or not cuda_context or stream > _LAST_STREAM:
            return self._ingest.track(self._context(self._name), thread_name, str(thread))
        context = self._context(self._name if cuda_context == 1 else f"{self._name} (CUDA context {cuda_context})")
        return self._ingest.track(context, _WAITS.get(stream, f"stream {stream}"), str(stream))

    def _context(self, name: str) -> Context:
        if name not in self._contexts:
            self._contexts[name] = self._ingest.context(name, "gpu", **self._facts)
        return self._contexts[name]
