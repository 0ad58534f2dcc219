PYTHON ?= python3
# `make test CONSTRAINTS=` takes the newest versions that your Python supports.
CONSTRAINTS ?= constraints.txt
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(addprefix --constraint ,$(CONSTRAINTS))
# For `make test-versions`.
PYTHON_3_10 ?= python3.10

.PHONY: install demo test test-quick test-versions test-oldest test-io test-libraries lint benchmark soak oracle tables

install: $(READY)

# pip compiles bytecode as it installs, which more than halves the time to import TensorFlow.
$(READY): pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(PIP) --compile --editable ".[$(EXTRAS)]"
	$(BIN)/python -m compileall -q tfload
	touch $@

demo: $(READY)
	$(BIN)/python examples/demo.py

# A third process uses the time in which tests wait.
test: $(READY)
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal

test-quick: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow"

test-versions: test-oldest test-io test-libraries

test-oldest:
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=constraints-oldest.txt PYTHON=$(PYTHON_3_10)

test-io:
	$(MAKE) test VENV=.venv-io CONSTRAINTS=constraints-io.txt EXTRAS=dev,io

# Keras imports these libraries wherever it finds them, which would slow every other test.
test-libraries:
	$(MAKE) install VENV=.venv-libraries EXTRAS=dev,libraries
	.venv-libraries/bin/python -m pytest tests/migrate/test_remedies.py tests/migrate/rules/test_old_libraries.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(READY)
	$(PIP) --editable ".[benchmark]"
	$(BIN)/python -m benchmarks

soak: $(READY)
	$(BIN)/python -m soak.faults
	$(BIN)/python -m soak.endurance

# Python 2.7 and 3.7 with TensorFlow 1.15 and old Keras. It needs micromamba, and the tests need none of it.
OLD ?= .venv-old
OLD_PACKAGES := 'protobuf<3.18' 'grpcio<1.40' Keras==2.2.4 'h5py<3' 'scipy<1.2' pillow 'scikit-learn<0.20'

$(OLD)/done:
	micromamba create --yes --prefix $(abspath $(OLD))/py27 --channel conda-forge python=2.7 pip
	micromamba create --yes --prefix $(abspath $(OLD))/py37 --channel conda-forge python=3.7 pip
	$(OLD)/py27/bin/python -m pip install --prefer-binary tensorflow==1.15.0 $(OLD_PACKAGES)
	$(OLD)/py37/bin/python -m pip install --prefer-binary tensorflow==1.15.5 $(OLD_PACKAGES)
	$(OLD)/py27/bin/python -m pip install --no-deps --target $(OLD)/keras1 Keras==1.2.2
	touch $@

oracle: $(READY) $(OLD)/done
	$(BIN)/python tools/record_oracle.py $(OLD)

tables: $(READY) $(OLD)/done
	$(BIN)/python tools/tf_names.py $(OLD)
	$(BIN)/python tools/keras_tables.py $(OLD)
