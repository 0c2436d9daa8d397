# Each target builds what it needs in .venv, from the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt

# Recent releases of onnxruntime report usage to their maker.
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test pytest lint lowest bench

# All three systems on the bundled samples, with the base install only.
demo: $(VENV)/.base
	$(BIN)/hltml demo -o demo

# The linters run beside the tests, since alone they would leave all cores but one idle.
test: $(VENV)/.extras
	$(MAKE) --jobs 2 lint pytest

WORKERS ?= auto --maxprocesses 4
pytest: $(VENV)/.extras
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --dist loadfile --no-loadscope-reorder -n $(WORKERS)

lint: $(VENV)/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site. A broken link is an error.
.PHONY: docs settings
docs: $(VENV)/.base
	$(INSTALL) --editable '.[docs]'
	rm -rf build/pages && mkdir -p build/pages
	git ls-files --cached --others --exclude-standard | tar -cf - -T - | tar -xf - -C build/pages
	$(BIN)/mkdocs build
	@echo "Open build/site/index.html"

settings: $(VENV)/.extras
	$(BIN)/python tools/settings_page.py

# The tests with each dependency at the lower bound that pyproject.toml gives it. Libraries that
# PINNED names, as in PINNED='torch|xgboost-cpu', stay at the version in constraints.txt.
# Old libraries warn about each other, so warnings are no errors here.
PINNED ?= none
lowest: build/lowest/.installed
	build/lowest/bin/python -m pytest -W ignore

build/lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear build/lowest
	grep -oE '[A-Za-z][A-Za-z0-9_-]*>=[0-9.]+' pyproject.toml | sed 's/>=/==/' | grep -vE '^($(PINNED))=' > build/lowest.txt
	-grep -E '^($(PINNED))==' constraints.txt >> build/lowest.txt
	build/lowest/bin/pip install --quiet --constraint build/lowest.txt --editable '.[train,sim,scan,dask,test]'
	@touch $@

# Every feature beside its fastest peer. Run it on a quiet machine.
bench: $(VENV)/.extras
	$(BIN)/python -m benchmarks

# The importer: its page of operators, and its tests with far more networks and faulty files.
.PHONY: operators onnx-sweep
operators: $(VENV)/.extras
	PYTHONPATH=tests $(BIN)/python tools/onnx_operators_page.py

onnx-sweep: $(VENV)/.extras
	HLTML_ONNX_SWEEP=1 $(BIN)/python -m pytest tests/nn_core/importer

# The ONNX files in MODELS, each with its .inputs.npz, beside onnxruntime and OpenVINO.
.PHONY: bench-onnx
bench-onnx: $(VENV)/.base
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.foreign $(MODELS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hltml needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hltml into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.extras: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hltml with all its extras into $(VENV)"
	$(INSTALL) --no-compile --editable '.[train,sim,scan,dask,test]'
	@touch $@ $(VENV)/.base

# The model files outside this package. Neither check is part of `make test`.
.PHONY: cpp-example old-onnxruntime
CONDA ?= micromamba
ONNXRUNTIME ?= build/onnxruntime

cpp-example: $(VENV)/.base $(ONNXRUNTIME)/lib/libonnxruntime.so
	$(BIN)/hltml model convert demo build/tau.onnx
	$(CXX) -std=c++17 -O2 -Wall -Wextra examples/tau_decision.cpp -o build/tau_decision \
		-isystem $(ONNXRUNTIME)/include/onnxruntime/core/session -isystem $(ONNXRUNTIME)/include \
		-L$(ONNXRUNTIME)/lib -Wl,-rpath,$(abspath $(ONNXRUNTIME))/lib -lonnxruntime
	build/tau_decision build/tau.onnx

$(ONNXRUNTIME)/lib/libonnxruntime.so:
	$(CONDA) create --yes --prefix $(abspath $(ONNXRUNTIME)) --channel conda-forge 'onnxruntime-cpp=*=*cpu'

# CMSSW 14 ships onnxruntime 1.17, which needs NumPy 1 and Python 3.12 or older.
old-onnxruntime: $(VENV)/.extras
	$(PYTHON) -m venv build/old-onnxruntime
	build/old-onnxruntime/bin/pip install --quiet 'onnxruntime==1.17.*' 'numpy<2'
	HLTML_OLD_PYTHON=$(abspath build/old-onnxruntime/bin/python) $(BIN)/python -m pytest tests/test_old_onnxruntime.py

# From tracks to tags in C++. The second target also runs the call under valgrind, and under qemu as the
# oldest x86-64 and as ARM.
.PHONY: cpp-flavour cpp-flavour-everywhere
cpp-flavour: $(VENV)/.base
	$(BIN)/hltml model compile demo-flav -o build/btag --name btag
	$(CXX) -std=c++17 -O2 -Wall -Wextra -I build/btag examples/flavour_tags.cpp build/btag/libbtag.a -o build/flavour_tags
	build/flavour_tags

cpp-flavour-everywhere: $(VENV)/.extras
	command -v valgrind qemu-aarch64 aarch64-linux-gnu-g++ | wc -l | grep -qx 3 || \
		apt-get install --yes valgrind qemu-user g++-aarch64-linux-gnu
	HLTML_EVERYWHERE=1 $(BIN)/python -m pytest tests/flavtag/test_native.py

# Compiled models: the examples, and the checks that need more than a C compiler.
.PHONY: threads-example rdataframe-example other-cpus bench-cpp bench-page
ROOT_PREFIX ?= build/root
APT ?= $(if $(filter 0,$(shell id -u)),,sudo) apt-get

threads-example: $(VENV)/.base
	$(BIN)/hltml model compile demo -o build/tau --name tau
	$(CXX) -std=c++17 -O2 -Wall -Wextra -pthread -Ibuild/tau examples/tau_threads.cpp build/tau/libtau.a -o build/tau_threads
	build/tau_threads

# Builds and runs the C++ example and the Python one, and compares what they print with hltml's own result.
rdataframe-example: $(VENV)/.extras $(ROOT_PREFIX)/bin/root-config
	HLTML_WITH_ROOT='$(CONDA) run --prefix $(abspath $(ROOT_PREFIX))' $(BIN)/python -m pytest -s tests/test_cpp_examples.py -k rdataframe

$(ROOT_PREFIX)/bin/root-config:
	$(CONDA) create --yes --prefix $(abspath $(ROOT_PREFIX)) --channel conda-forge root_base=6.38 python=3.13 numpy

other-cpus: $(VENV)/.extras
	command -v qemu-aarch64 && command -v aarch64-linux-gnu-gcc && command -v valgrind || \
		{ $(APT) update && $(APT) install --yes qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross valgrind; }
	HLTML_OTHER_CPUS=1 $(BIN)/python -m pytest tests/test_other_cpus.py

WITH_CPP_PEER = ONNXRUNTIME=$(ONNXRUNTIME) LD_PRELOAD=$(abspath $(ONNXRUNTIME))/lib/libstdc++.so.6
bench-cpp: $(VENV)/.extras $(ONNXRUNTIME)/lib/libonnxruntime.so
	$(WITH_CPP_PEER) $(BIN)/python -m benchmarks native

# Rewrites the tables of docs/performance.md.
bench-page: $(VENV)/.extras $(ONNXRUNTIME)/lib/libonnxruntime.so
	$(INSTALL) --editable '.[bench]'
	$(WITH_CPP_PEER) $(BIN)/python -m benchmarks --write
