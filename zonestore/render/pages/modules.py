"""How a page carries its ES modules, and the content security policy under which they run."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from markupsafe import Markup

_LOADER = "load.js"
_IMPORT = re.compile(r'from "zonestore/([\w/]+\.js)";')


@dataclass(frozen=True)
class Modules:
    """The two inline scripts of every page. The browser links the modules itself."""

    # Maps `zonestore/NAME.js` to a `data:` URL. Such a URL has no folder, so its module cannot import `./NAME.js`.
    import_map: Markup
    loader: Markup

    def policies(self, *, is_served: bool) -> list[str]:
        """A script must pass both: the first keeps out the network, and the second all that the loader did not load."""
        hashes = " ".join(
            f"'sha256-{_base64(hashlib.sha256(script.encode()).digest())}'" for script in (self.import_map, self.loader)
        )
        return [
            f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {hashes} data:"
            + "; connect-src 'self'" * is_served,
            f"script-src {hashes} 'strict-dynamic'",
        ]


@cache
def modules(entry: str) -> Modules:
    """The module of this name, and all that it imports."""
    sources, wanted = dict[str, str](), [f"{entry}.js"]
    for name in wanted:
        if name not in sources:
            sources[name] = _source(name)
            wanted += _IMPORT.findall(sources[name])
    imports = {f"zonestore/{name}": _data_url(name, source) for name, source in sorted(sources.items())}
    return Modules(Markup(json.dumps({"imports": imports}, indent=0)), Markup(_source(_LOADER)))


def _source(name: str) -> str:
    return (files(__package__) / "scripts").joinpath(*name.split("/")).read_text("utf-8")


def _data_url(name: str, source: str) -> str:
    """`sourceURL` gives the module its file's name in a stack trace and in the debugger."""
    return "data:text/javascript;base64," + _base64(f"{source}//# sourceURL={name}\n".encode())


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
