PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo ui test test-system lint bench soak celery docs pin

install: .venv/.installed

.venv/.installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $$(grep '^uv==' requirements-dev.txt)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@

demo: install
	$(BIN)/python -m devtools.demo

ui: install
	$(BIN)/python -m devtools.ui

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	PYTHONPATH=tests/without_airflow $(BIN)/pytest -q -n 2 -m "not system" tests/loader tests/arrival tests/cli
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not system" tests/provider tests/project

# These need `pgbouncer`, `chromium` and `gpg` from the system's packages.
test-system: install
	$(BIN)/pytest -q -n 2 --dist loadfile -m system
	CSV_INGEST_TEST_PGBOUNCER=1 $(BIN)/pytest -q -n 2 tests/loader/test_modes.py tests/loader/test_server_faults.py

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

soak: install
	CSV_INGEST_FAULTS=1000 $(BIN)/pytest -q -s tests/loader/test_crashes.py -k random_faults

celery: install
	$(BIN)/python -m devtools.celery_run

docs: install
	$(BIN)/python -m devtools.references

pin:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		pyproject.toml -o requirements-dev.txt
