# uv installs the locked environment. Where it is not on PATH, a private copy is put under .tools.
UV := $(shell command -v uv || echo .tools/bin/uv)
BIN := .venv/bin
COMPILED := $(shell find zonestore -name '_[a-z]*.py' -o -name '*.pxd')

.PHONY: setup lock lint lint-pages test test-sanitized test-wheel test-oldest test-old-duckdb demo schema reference bench fuzz

setup: .venv/built

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/installed: requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python '>=3.11' .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement requirements.lock
	touch $@

# The first build is the editable install. Later ones recompile only the modules that changed.
.venv/built: .venv/installed $(COMPILED)
	if [ -e $@ ]; then $(BIN)/python setup.py --quiet build_ext --inplace; \
	else $(UV) pip install --quiet --python .venv --no-deps --no-build-isolation -C editable_mode=compat --editable .; fi
	touch $@

lock: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--custom-compile-command 'make lock' --no-annotate --output-file requirements.lock pyproject.toml

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

lint-pages: node_modules/.package-lock.json
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc

lint: setup $(if $(shell command -v npm),lint-pages)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/djlint --quiet zonestore/render
	$(BIN)/djlint --quiet --extension svg zonestore/render

test: lint
	$(BIN)/pytest -n auto

# Needs Linux and GCC. The sanitizer must be loaded first, and finds C++ exceptions only if their library follows it.
# It sees only memory that comes from malloc. Python frees little at exit, so leaks are not looked for.
SANITIZED_TESTS := $(addprefix tests/,native formats ingest store fuzzing test_corpus.py test_schema.py)
test-sanitized: setup
	ZONESTORE_SANITIZE=address,undefined CC=gcc $(BIN)/python setup.py --quiet build \
		--build-base build/sanitized --build-lib build/sanitized/lib
	LD_PRELOAD="$$(for name in asan.so ubsan.so stdc++.so.6; do printf '%s ' $$(gcc -print-file-name=lib$$name); done)" \
		ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32 \
		PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system PYTHONPATH=$(CURDIR)/build/sanitized/lib \
		$(BIN)/pytest -n auto --capture=sys --hypothesis-profile brief \
		-o pythonpath='build/sanitized/lib tests .' $(SANITIZED_TESTS)

test-wheel: | $(UV)
	rm -rf dist
	$(UV) build --quiet --python '>=3.11'
	cd "$$(mktemp -d)" && trap 'rm -rf "$$PWD"' EXIT && \
		$(abspath $(UV)) run --quiet --no-project --isolated --with $(CURDIR)/dist/*.whl $(CURDIR)/tests/installed.py

# The constraint keeps the test tools from upgrading what is to be tested.
test-oldest: | $(UV)
	$(UV) venv --quiet --clear --python 3.11 build/oldest
	$(UV) pip install --quiet --python build/oldest --resolution lowest-direct --extra dask -r pyproject.toml
	$(UV) pip freeze --quiet --python build/oldest > build/oldest/pinned.txt
	$(UV) pip install --quiet --python build/oldest --constraint build/oldest/pinned.txt --group test --editable .
	build/oldest/bin/pytest -n auto

# The oldest DuckDB that is promised to read our files, put in front of the locked one.
test-old-duckdb: setup
	$(UV) pip install --quiet --python .venv --target build/old-duckdb 'duckdb==1.1.*'
	PYTHONPATH=build/old-duckdb $(BIN)/python -c "import duckdb; assert duckdb.__version__.startswith('1.1.')"
	PYTHONPATH=build/old-duckdb $(BIN)/pytest -n auto tests/store/test_parquet.py -k duckdb

demo: setup
	$(BIN)/zonestore summary examples/gpt.pt.trace.json.gz
	$(BIN)/zonestore convert examples/cuda-base.tracy base.zones
	$(BIN)/zonestore stats base.zones --limit 10
	$(BIN)/zonestore search base.zones --kind gpu --match blur --longer-than 50us --sort duration --limit 10
	$(BIN)/zonestore histogram base.zones --match blur
	$(BIN)/zonestore flame base.zones --kind gpu
	$(BIN)/zonestore compare base.zones examples/cuda-slow.tracy
	@echo; echo 'To open the timeline, run: $(BIN)/zonestore view base.zones'

schema: setup
	$(BIN)/python schema/generate.py

reference: setup
	PYTHONPATH=tests $(BIN)/python -m reference

bench: setup
	$(BIN)/python -m benchmarks $(BENCH)

# Needs clang. FUZZ takes options and targets: FUZZ='--runs 5000000 chrome tracy'.
fuzz: setup
	$(UV) pip install --quiet --python .venv --group fuzz
	ZONESTORE_SANITIZE=address,undefined,fuzzer-no-link CC=clang $(BIN)/python setup.py --quiet build \
		--build-base build/fuzzing --build-lib build/fuzzing/lib
	nice -n 19 $(BIN)/python -m fuzz $(FUZZ)
