"""Runs the main job with an installed zonestore. It needs no test tools, so that it can check a clean environment."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import zonestore

os.environ["ZONESTORE_CACHE"] = "off"
ROOT = Path(__file__).resolve().parents[1]
assert not Path(zonestore.__file__).is_relative_to(ROOT / "zonestore")
assert Path(zonestore.__file__).with_name("py.typed").exists()


def run(*arguments, status=0):
    done = subprocess.run([Path(sys.executable).with_name("zonestore"), *arguments], capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr * bool(status)


with tempfile.TemporaryDirectory() as folder:
    base, page = Path(folder, "base.zones"), Path(folder, "report.html")
    assert zonestore.__version__.encode() in run("--version")
    run("convert", ROOT / "examples/cuda-base.tracy", base)
    assert json.loads(run("stats", base, "--name", "blur", "--format", "json"))[0]["count"] == 300
    assert b"blur" in run("compare", base, ROOT / "examples/cuda-slow.tracy", "--gate", status=1)
    assert b"[dask]" in run("stats", base, "--scheduler", "tcp://127.0.0.1:1", status=2)
    run("report", ROOT / "examples/train.pt.trace.json.gz", "-o", page)
    assert page.read_bytes().rstrip().endswith(b"</html>")
    for path in ROOT.glob("tests/samples/*/*.expected.json"):
        if (zones := json.loads(path.read_bytes()).get("zones")) is not None:
            with zonestore.open(str(path).removesuffix(".expected.json")) as trace:
                found = trace.info()["zones"]
            assert (sum(found.values()) == len(zones)) if isinstance(zones, list) else (found == zones), path
print(f"zonestore works from {Path(zonestore.__file__).parent}")
