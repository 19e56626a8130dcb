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

    def id(self, field: int) -> int:
        return signed(self.number(field), 32)

    def text(self, *fields: int) -> str:
        """The first that is not empty. rocprofv2 pads a name with zero bytes."""
        for field in fields:
            for value in self.fields.get(field, ()):
                if isinstance(value, bytes) and value:
                    return value.rstrip(b"\0").decode(errors="replace")
        return ""

    def messages(self, field: int) -> list["Message"]:
        return [Message(value) for value in self.fields.get(field, ()) if isinstance(value, bytes)]


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
