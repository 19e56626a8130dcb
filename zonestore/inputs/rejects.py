"""The inputs that are left out, and what is said of them."""

from collections.abc import Sequence
from pathlib import PurePath

from zonestore.inputs.files import File, shape_of
from zonestore.model.errors import InputError, UnknownFormatError
from zonestore.model.warnings import Problem, TraceWarning
from zonestore.runtime.notes import note

MOST_NAMED_IN_NOTES = 10


class Rejects:
    """Those that are no traces, and with `skip_bad` those that cannot be read."""

    def __init__(self, skip_bad: bool) -> None:
        self.skipped: list[TraceWarning] = []
        self.passed_over: list[str] = []
        # Of archives that have lost their end.
        self.cut: list[TraceWarning] = []
        self._skip_bad = skip_bad

    def bad(self, name: str, error: InputError) -> None:
        if not self._skip_bad:
            raise error
        cause = str(error).removeprefix(f"{name}: ")
        self.skipped.append(TraceWarning(Problem.BAD_INPUT.code, 1, Problem.BAD_INPUT.value, cause, None, name))

    def sort_out(self, failed: Sequence[tuple[File, InputError]], traces: Sequence[File]) -> None:
        """A file that is named like the traces beside it is a rank that failed, whatever it holds."""
        if not failed:
            return
        shapes = {shape_of(file.name) for file in traces}
        suffixes = {PurePath(file.name).suffix for file in traces} - {""}
        for file, error in failed:
            like_a_trace = shape_of(file.name) in shapes or (not file.size and PurePath(file.name).suffix in suffixes)
            if file.optional and not like_a_trace and (isinstance(error, UnknownFormatError) or not file.size):
                self.passed_over.append(file.name)
            else:
                self.bad(file.name, error)

    def note_passed_over(self) -> None:
        for name in self.passed_over[:MOST_NAMED_IN_NOTES]:
            note(f"{name}: not a trace, skipped")
        if more := self.passed_over[MOST_NAMED_IN_NOTES:]:
            note(f"skipped {len(more):,} more that are not traces")
