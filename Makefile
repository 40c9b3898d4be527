PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv-oldest/bin
# Without bytecode, each of the many processes that the tests start would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo ui test test-system test-slow test-oldest test-oldest-quick lint bench soak celery docs pin

install: .venv/.installed

.venv/.installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $$(grep '^uv==' requirements-dev.txt)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@

.venv-oldest/.installed: .venv/.installed requirements-oldest.txt
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip install --quiet --python $(OLDEST)/python -r requirements-oldest.txt -e .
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
	PYTHONPATH=tests/without_airflow $(BIN)/pytest -q -n 2 -m "not system and not slow" tests/loader tests/arrival tests/cli
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not system and not slow" tests/provider tests/project

# These need `pgbouncer` and `gpg` from the system's packages.
test-system: install
	$(BIN)/pytest -q -n 2 --dist loadfile -m "system and not slow"

# What CI has no time for: live schedulers, the browser, the manual, long files, faults and PgBouncer.
test-slow: install
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow
	CSV_INGEST_TEST_PGBOUNCER=1 $(BIN)/pytest -q -n 2 tests/loader/test_modes.py tests/loader/test_server_faults.py

# The oldest Airflow, with the lowest version of each library.
test-oldest: .venv-oldest/.installed
	PYTHONPATH=tests/without_airflow $(OLDEST)/pytest -q -n 2 -m "not system" \
		tests/loader/test_values.py tests/loader/test_file_shapes.py tests/loader/test_modes.py \
		tests/loader/test_known_rows.py tests/arrival/test_stores.py
	$(OLDEST)/pytest -q -n 2 --dist loadfile tests/provider

# The part of it that CI has time for: parsing the DAGs, and `dags test`.
test-oldest-quick: .venv-oldest/.installed
	$(OLDEST)/pytest -q -n 2 --dist loadfile tests/provider/test_factory.py \
		tests/provider/test_dags_test.py::test_a_day_loads tests/provider/test_dags_test.py::test_a_load_reports_metrics

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

soak: install
	CSV_INGEST_FAULTS=1000 $(BIN)/pytest -q -s tests/loader/test_crashes.py -k random_faults

celery: install
	$(BIN)/python -m devtools.celery_run

docs: install
	$(BIN)/python -m devtools.references

COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate

# The date is the day after Airflow 3.2.1 came out, so that it gets the dependencies that it was released with.
pin:
	$(COMPILE) --group dev pyproject.toml -o requirements-dev.txt
	$(COMPILE) --group oldest --resolution lowest-direct --exclude-newer 2026-04-23T00:00:00Z --upgrade \
		--exclude-newer-package playwright=false pyproject.toml -o requirements-oldest.txt
