PYTHON ?= python3
# `make test CONSTRAINTS=` takes the newest versions that your Python supports.
CONSTRAINTS ?= constraints.txt
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test lint benchmark

install: $(READY)

# pip compiles bytecode as it installs, which more than halves the time to import TensorFlow.
$(READY): pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --compile \
		$(addprefix --constraint ,$(CONSTRAINTS)) --editable ".[dev]"
	$(BIN)/python -m compileall -q tfload
	touch $@

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(READY)
	$(BIN)/python -m pip install --quiet $(addprefix --constraint ,$(CONSTRAINTS)) --editable ".[benchmark]"
	$(BIN)/python -m benchmarks.fixed_records
	$(BIN)/python -m benchmarks.parsed_files
	$(BIN)/python -m benchmarks.drop_ins
	$(BIN)/python -m benchmarks.native
	$(BIN)/python -m benchmarks.generators
	$(BIN)/python -m benchmarks.leaks leak
	$(BIN)/python -m benchmarks.leaks flat
	$(BIN)/python -m benchmarks.migrate
	$(BIN)/python -m benchmarks.threads
	$(BIN)/python -m benchmarks.monitor
	$(BIN)/python -m benchmarks.remote
	$(BIN)/python -m benchmarks.cluster
