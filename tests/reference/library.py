"""The functions, classes and errors that `zonestore.__all__` names."""

import inspect
import re
from functools import cached_property

from reference.docstrings import entries, prose
from reference.markdown import code, table

import zonestore

# In the order of the page.
_FUNCTIONS = ["open", "compare", "history"]
_CLASSES = [
    "Trace",
    "Comparison",
    "History",
    "GpuUsage",
    "Summary",
    "MemoryUsage",
    "CriticalPath",
    "Picture",
    "Viewer",
    "Context",
    "DeviceProperties",
    "Track",
    "TraceWarning",
    "Kinds",
]
_CLASSES += ["Writer", "ContextWriter", "TrackWriter", "CounterWriter"]
_MADE_BY_USERS = ["Writer"]
# With the filters, and with the columns.
_SHOWN_ELSEWHERE = ["Filters", "ZoneEvent"]


def library():
    for name in _FUNCTIONS:
        yield f"### `zonestore.{name}`"
        yield from _function(name, getattr(zonestore, name))
    for name in _CLASSES:
        yield f"### `zonestore.{name}`"
        yield from _class(name, getattr(zonestore, name))


def errors():
    others = {*zonestore.__all__} - {*_FUNCTIONS, *_CLASSES, *_SHOWN_ELSEWHERE}
    classes = {getattr(zonestore, name) for name in others}
    assert all(issubclass(cls, zonestore.ZonestoreError) for cls in classes), "a public name has no place on the page"
    as_a_tree = sorted(classes, key=lambda cls: [base.__name__ for base in reversed(cls.__mro__) if base in classes])
    rows = (
        (f"`{cls.__name__}`", code(base.__name__ for base in cls.__bases__), " ".join(prose(cls).split()))
        for cls in as_a_tree
    )
    yield table(["Error", "Is a", "Meaning"], rows)


def _function(name, function):
    yield f"**`{name}`**`{_signature(function)}`\\\n{prose(function)}"
    if arguments := entries(function):
        yield "\n".join(f"- `{argument}`: {text}" for argument, text in arguments.items())


def _class(name, cls):
    if name in _MADE_BY_USERS:
        yield f"**`{name}`**`{_signature(cls.__init__)}`"
    yield prose(cls)
    members = {member: value for member, value in vars(cls).items() if not member.startswith("_")}
    attributes = [(f"`{field}`", text) for field, text in entries(cls).items()]
    for member, value in members.items():
        if isinstance(value, property | cached_property):
            getter = value.fget if isinstance(value, property) else value.func
            attributes.append((f"`{member}: {_result(getter)}`", prose(value)))
    if attributes:
        yield table(["Attribute", "Holds"], attributes)
    for member, value in members.items():
        if inspect.isfunction(value):
            yield from _function(f"{name}.{member}", value)


def _signature(function):
    """Without the types of the parameters, whose aliases are private."""
    signature = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for name, one in signature.parameters.items() if name != "self"]
    call = str(inspect.Signature(parameters)).replace("'", '"')
    return call if signature.return_annotation is None else f"{call} -> {_result(function)}"


def _result(function):
    result = re.sub(r"(\w+\.)+|'", "", inspect.formatannotation(inspect.signature(function).return_annotation))
    return function.__qualname__.partition(".")[0] if result == "Self" else result
