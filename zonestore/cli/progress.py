"""A progress bar for imports that take a while."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from zonestore.inputs.recordings import Recording
from zonestore.runtime.notes import note

_BAR_AFTER_S = 0.5
_REDRAW_S = 0.1
_SLOW_S = 3.0


@contextmanager
def watching(recordings: Sequence[Recording], *, suggest_convert: bool) -> Iterator[None]:
    began = time.monotonic()
    done = threading.Event()
    drawer = threading.Thread(target=_draw, args=(recordings if sys.stderr.isatty() else (), done), daemon=True)
    drawer.start()
    try:
        yield
    finally:
        done.set()
        drawer.join()
    is_kept = all(recording.entry for recording in recordings)
    if suggest_convert and not is_kept and (seconds := time.monotonic() - began) > _SLOW_S:
        note(f"the import took {seconds:.0f} s; `zonestore convert TRACE out.zones` makes later queries fast")


def _draw(recordings: Sequence[Recording], done: threading.Event) -> None:
    if not recordings or done.wait(_BAR_AFTER_S):
        return
    from rich.console import Console
    from rich.progress import Progress

    sources = [source for recording in recordings for source in recording.sources]
    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        task = progress.add_task("importing", total=sum(source.size for source in sources))
        while not done.wait(_REDRAW_S):
            progress.update(task, completed=sum(source.size * source.progress for source in sources), refresh=True)
