# Each target sets up what it needs in .venv. hmmc is installed there, not linked from src/, and
# is rebuilt when a source changes. ARGS goes to pytest or the benchmark: make test ARGS="-k fit".
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Folders count too, so that deleting a file is a change.
SOURCES := setup.py pyproject.toml $(shell find csrc src/hmmc -name __pycache__ -prune -o -print)

.PHONY: demo test lint bench wheel clean

demo: $(VENV)/has-hmmc $(VENV)/group-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/has-hmmc $(VENV)/group-test
	$(BIN)/pytest -q $(ARGS)

lint: $(VENV)/has-hmmc $(VENV)/group-test $(VENV)/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-hmmc $(VENV)/group-bench
	$(BIN)/python benchmarks/dense.py $(ARGS)

# Builds the sdist, then the wheel from that.
wheel: $(VENV)/group-wheel
	$(BIN)/python -m build

clean:
	rm -rf $(VENV) build dist src/*.egg-info

$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"
	@touch $@

$(VENV)/group-%: pyproject.toml $(VENV)/has-pip
	$(BIN)/pip install -q --group $*
	@touch $@

# setuptools would otherwise ship whatever an earlier build left in build/lib.
$(VENV)/has-hmmc: $(SOURCES) $(VENV)/has-pip
	rm -rf build/lib.*
	$(BIN)/pip install -q .
	@touch $@
