"""Serves one trace, and perhaps its base, on loopback to whoever has the address."""

import inspect
import json
import logging
import secrets
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast, get_args

from waitress.server import create_server
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, MethodNotAllowed, NotFound
from werkzeug.wrappers import Request, Response
from werkzeug.wsgi import wrap_file

from zonestore.analysis.timeline.changes import mean_ratios
from zonestore.analysis.timeline.reading import forget_views
from zonestore.model.errors import OutputError, ZonestoreError
from zonestore.model.secrets import without_secrets
from zonestore.model.times import LATEST
from zonestore.query.dataset import Dataset
from zonestore.query.selection import Selection, check_count
from zonestore.render.filters import describe
from zonestore.render.pages.document import NameTable, document
from zonestore.render.pages.timeline import outline_data
from zonestore.viewer.answers import Run
from zonestore.viewer.jobs import Jobs

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIEnvironment

_LOOPBACK = "127.0.0.1"
_THREADS = 8
_ROUTES = {name: method for name, method in vars(Run).items() if callable(method) and not name.startswith("_")}
# The address holds the token, so no other site may learn it.
_HEADERS = {"Referrer-Policy": "no-referrer", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Server:
    """It answers on threads of its own until it is closed."""

    def __init__(
        self, dataset: Dataset, selection: Selection, base: tuple[Dataset, Selection] | None, port: int
    ) -> None:
        check_count("the port", port, 0, 65535)
        self._jobs, self._token = Jobs(), secrets.token_urlsafe(24)
        self._runs = [Run(*one, self._jobs) for one in filter(None, [(dataset, selection), base])]
        if base:
            candidate, before = self._runs
            candidate.other, before.other = before, candidate
            candidate.ratios = before.ratios = mean_ratios(before.timeline, candidate.timeline)
        self._page = self._document(describe(selection))
        try:
            self._server = cast(Any, create_server(self, host=_LOOPBACK, port=port, threads=_THREADS, ident=None))
        except OSError as error:
            raise OutputError(f"port {port} cannot be used: {error.strerror}") from error
        self.url = f"http://{_LOOPBACK}:{self._server.effective_port}/?token={self._token}"
        # A request that has to wait its turn is not worth a warning.
        self._server.task_dispatcher.queue_logger = logging.Logger("waitress.queue", logging.ERROR)
        threading.Thread(target=self._server.run, name="zonestore-view", daemon=True).start()

    def close(self) -> None:
        self._jobs.close()
        # Unlike `shutdown`, this neither waits for the threads nor warns of them.
        self._server.task_dispatcher.set_thread_count(0)
        # Its loop ends when the last socket is gone, and only that loop may close them.
        with suppress(OSError):
            self._server.trigger.pull_trigger(lambda: self._server.asyncore.close_all(self._server._map))
        forget_views()

    def __call__(self, environ: "WSGIEnvironment", start_response: "StartResponse") -> Iterable[bytes]:
        request = Request(environ)
        request.trusted_hosts = [_LOOPBACK, "localhost"]
        try:
            response = self._answer(request)
        except HTTPException as error:
            response = Response(error.name, error.code)
        except ZonestoreError as error:
            response = Response(without_secrets(str(error)), 422)
        response.headers.update(_HEADERS)
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        # Reading the host refuses any other, as a page would send whose own name was made to point here.
        if not (request.host and secrets.compare_digest(request.args.get("token", "").encode(), self._token.encode())):
            raise Forbidden
        if request.method != "GET":
            raise MethodNotAllowed
        if request.path == "/":
            return Response(self._page, mimetype="text/html")
        number, _, name = request.path[1:].partition("/")
        if name not in _ROUTES or number not in map(str, range(len(self._runs))):
            raise NotFound
        answer = _ROUTES[name](self._runs[int(number)], **_arguments(request, _ROUTES[name]))
        if isinstance(answer, bytes) or hasattr(answer, "read"):
            body = answer if isinstance(answer, bytes) else wrap_file(request.environ, answer)
            return Response(body, mimetype="application/octet-stream", direct_passthrough=True)
        return Response(json.dumps(answer), mimetype="application/json")

    def _document(self, filters: str) -> str:
        title = " against ".join(run.told.name for run in self._runs) + (f" ({filters})" if filters else "")
        data = {"outlines": [outline_data(run.timeline, run.told.name) for run in self._runs]}
        warnings = [warning for run in self._runs for warning in run.told.warnings]
        return document("view.html", "view_page", title, data, NameTable(), warnings=warnings, is_served=True)


def _arguments(request: Request, route: Any) -> dict[str, object]:
    """Each in the type that the route declares."""
    _, *parameters = inspect.signature(route).parameters.values()
    try:
        values = {
            one.name: (*get_args(one.annotation), one.annotation)[0](request.args[one.name])
            for one in parameters
            if one.name in request.args or one.default is one.empty
        }
    except ValueError as error:
        raise BadRequest from error
    if any(isinstance(value, float) and not abs(value) <= LATEST for value in values.values()):
        raise BadRequest
    return values
