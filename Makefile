# Each target builds what it needs in .venv, from the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt

.PHONY: demo test lint bench

# All three systems on the bundled samples, with the base install only.
demo: $(VENV)/.base
	$(BIN)/hltml demo -o demo

test: lint
	$(BIN)/python -m pytest

lint: $(VENV)/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every feature beside its fastest peer. Run it on a quiet machine.
bench: $(VENV)/.extras
	$(BIN)/python -m benchmarks

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hltml needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hltml into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.extras: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hltml with all its extras into $(VENV)"
	$(INSTALL) --editable '.[train,sim,dask,test]'
	@touch $@ $(VENV)/.base
