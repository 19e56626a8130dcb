import runpy
from pathlib import Path

SCHEMA = Path(__file__).parents[1] / "schema"


def test_the_generated_schema_is_current():
    for path, text in runpy.run_path(SCHEMA / "generate.py")["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make schema`"
