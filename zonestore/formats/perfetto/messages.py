"""The few messages that Python reads."""

from zonestore.native._protobuf import fields


class Message:
    """Takes a field that has the wrong wire type to be absent."""

    def __init__(self, data: bytes) -> None:
        self.fields = fields(data)

    def number(self, field: int) -> int:
        for value in reversed(self.fields.get(field, ())):
            if isinstance(value, int):
                return value
        return 0

    def numbers(self, field: int) -> list[int]:
        """Of a repeated field whose numbers are below 128, packed or not."""
        values = self.fields.get(field, ())
        return [number for value in values for number in (value if isinstance(value, bytes) else [value])]

    def id(self, field: int) -> int:
        return signed(self.number(field), 32)

    def text(self, *fields: int) -> str:
        """The first that is not empty. rocprofv2 pads a name with zero bytes."""
        for field in fields:
            for value in self.fields.get(field, ()):
                if isinstance(value, bytes) and value:
                    return value.rstrip(b"\0").decode(errors="replace")
        return ""

    def texts(self, field: int) -> list[str]:
        return [value.decode(errors="replace") for value in self.fields.get(field, ()) if isinstance(value, bytes)]

    def data(self, field: int) -> bytes:
        return next((value for value in self.fields.get(field, ()) if isinstance(value, bytes)), b"")

    def messages(self, field: int) -> list["Message"]:
        return [Message(value) for value in self.fields.get(field, ()) if isinstance(value, bytes)]


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
