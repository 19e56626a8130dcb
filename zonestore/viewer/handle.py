"""`Viewer`: a timeline that the library has started."""

from contextlib import ExitStack
from typing import Self

from markupsafe import Markup

from zonestore.viewer.server import Server

_FRAME = Markup('<iframe title="zonestore" width="100%" height="700" frameborder="0" src="{}"></iframe>')


class Viewer:
    """A running timeline, from `Trace.view`. A notebook displays it inline. It stops when its trace is closed."""

    def __init__(self, server: Server, resources: ExitStack) -> None:
        self._server, self._closing = server, resources.enter_context(ExitStack())
        self._closing.callback(server.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<zonestore.Viewer at {self.url}>"

    def _repr_html_(self) -> str:
        return str(_FRAME.format(self.url))

    @property
    def url(self) -> str:
        """Its address, with the token that lets a browser in."""
        return self._server.url

    def close(self) -> None:
        """Stops the server."""
        self._closing.close()
