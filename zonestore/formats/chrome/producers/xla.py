"""The JSON that JAX and TensorFlow write beside an XSpace. It means what that does."""

from collections.abc import Callable

from zonestore.formats import xla
from zonestore.formats.chrome.metadata import Thread
from zonestore.formats.chrome.producer import ALL, ANY_TEXT, Producer, Rule, Sign, Steps, When, argument, named


def _is_device(thread: Thread) -> bool:
    return xla.device_of(thread.process.name) is not None


def _line(test: Callable[[xla.Line], bool]) -> When:
    return When(test=lambda thread: test(xla.line_of(thread.process.name, thread.name)))


def _operations(pattern: str) -> Rule:
    """A TPU's operations whose name or category starts so."""
    operations = _line(lambda line: line == xla.OPERATIONS)
    return [operations._replace(name=f"{pattern}.*"), operations._replace(detail=f"{pattern}.*")]


PRODUCER = Producer(
    xla.PRODUCER,
    "xla",
    [Sign(metadata=[named("process", r'(?:[^"]*[ /])?/?(?:device:[A-Z]+:[^"]*|host:CPU)')])],
    from_arguments={"detail": argument(xla.OPERATION_CATEGORY, ANY_TEXT)},
    devices=[When(test=_is_device)],
    nesting=[_line(lambda line: line.nests)],
    roles={
        "annotation": [_line(lambda line: line.role == "annotation"), *_operations(xla.CONTROL_FLOW)],
        "profiler": [_line(lambda line: line.role == "profiler"), When(kind="cpu", name=xla.OVERHEAD_EVENTS)],
    },
    activities={activity: _operations(pattern) for activity, pattern in xla.OPERATION_ACTIVITIES.items()},
    calls=ALL,
    steps=[
        Steps(xla.STEP_FRAMES, "args", argument(xla.STEP_NUMBER), [When(unless=[When(test=_is_device)])]),
        Steps(xla.STEP_FRAMES, "name", xla.STEP_LINE_NUMBER, [When(thread=xla.STEP_LINE)], "gpu"),
    ],
    caps={count: f"XLA keeps only the first {count:,} events; read the .xplane.pb" for count in (10**6, 5 * 10**6)},
)
