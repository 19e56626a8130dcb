"""The one family of exceptions that zonestore raises."""

from zonestore.model.secrets import without_secrets


class ZonestoreError(Exception):
    """Base of all errors. The message names the file or the argument, and the cause."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_secrets(message))


class InputError(ZonestoreError):
    """An input is missing or unreadable, is no trace, or is beyond repair."""


class UnknownFormatError(InputError):
    """An input is in no format that zonestore knows."""


class DamagedFileError(InputError):
    """A `.zones` file is cut short or fails a checksum."""


class FormatVersionError(InputError):
    """An input has a version of its format that this release does not read."""


class StorageError(InputError):
    """An input may be sound, but its disk or storage service failed, or it was replaced while it was read.

    `skip_bad` does not skip such an input.
    """


class QueryError(ZonestoreError, ValueError):
    """A filter, a column name or another argument is not valid."""


class OutputError(ZonestoreError):
    """An output or a temporary file cannot be written, or an output cannot hold what it was given."""


class EngineError(ZonestoreError):
    """Worker processes or a Dask cluster cannot be reached or fail, or a forked process cannot do the work."""


class KindNotFoundError(ZonestoreError, LookupError):
    """No tracing kind has this number or name."""


class OperationNotFoundError(ZonestoreError, LookupError):
    """A tracing kind has no operation of this number or name."""
