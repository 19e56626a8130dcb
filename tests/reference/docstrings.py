"""Takes a docstring apart."""

import dataclasses
import inspect
import re


def prose(value):
    """All before `Args:` or `Attributes:`."""
    return _parts(value)[0]


def entries(value):
    """What `Args:` or `Attributes:` says of each name. A field that is not listed there is not public."""
    listed = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", _parts(value)[1], re.MULTILINE)
    if inspect.isfunction(value):
        names = inspect.signature(value).parameters
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        names = inspect.get_annotations(value)
    assert {name for name, _ in listed} <= set(names), f"the docstring of {value} lists a name that it lacks"
    return {name: " ".join(text.split()) for name, text in listed}


def _parts(value):
    assert value.__doc__, f"{value} is public, and has no docstring"
    return [*re.split(r"\n\n(?:Args|Attributes):\n", inspect.cleandoc(value.__doc__)), ""]
