"""The commands and their options, from their parsers."""

import argparse

from reference.docstrings import entries, prose
from reference.markdown import code, table

import zonestore
from zonestore.cli import COMMANDS, command_parser, options
from zonestore.formats import WRITERS


def commands():
    for name in COMMANDS:
        parser = command_parser(name)
        own = {action.dest: action for action in parser._actions if action.option_strings and action.dest != "help"}
        if name not in ("verify", "cache"):
            for dest in (*_actions(options.add_filters), *_actions(options.add_input_options)):
                del own[dest]
        yield f"### `{parser.usage % {'prog': parser.prog}}`".replace(" [options]", "")
        yield parser.description.splitlines()[0]
        rows = [(_spelled(action), _help(action)) for action in own.values() if action.help]
        rows[:0] = [
            (f"`{one.metavar}`", _help(one)) for one in parser._actions if not one.option_strings and one.nargs == "?"
        ]
        if sides := [action for action in own.values() if not action.help]:
            rows.append((", ".join(map(_spelled, sides)), "filters of one side"))
        if rows:
            yield table(["Option", "Effect"], rows)


def filters():
    actions, meanings = _actions(options.add_filters), entries(zonestore.Filters)
    yield prose(zonestore.Filters)
    rows = ((_spelled(actions[name]), f"`{name}`", meanings[name]) for name in zonestore.Filters.__annotations__)
    yield table(["Option", "Keyword", "Selects"], rows)


def input_options():
    actions = _actions(options.add_input_options).values()
    yield table(["Option", "Effect"], ((_spelled(action), _help(action)) for action in actions))


def output_formats():
    rows = ((f"`{name}`", code(output.suffixes)) for name, output in WRITERS.items())
    yield table(["`--to`, `format=`", "Suffixes"], [("`zones`", "`.zones`"), *rows])


def _actions(add_options):
    add_options(parser := argparse.ArgumentParser(add_help=False))
    return {action.dest: action for action in parser._actions}


def _spelled(action):
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    *others, last = action.option_strings
    return code([*others, last if action.nargs == 0 else f"{last} {value}"])


def _help(action):
    return action.help % vars(action)
