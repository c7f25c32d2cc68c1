# Every target sets up .venv first, from the tested versions in constraints.txt.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
CONSTRAINTS ?= constraints.txt
UV := $(BIN)/uv --quiet --no-python-downloads
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Tests run side by side, so each process keeps to one thread.
JOBS ?= 2
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -q -n $(JOBS) --dist loadfile

.PHONY: demo test test-slow test-pins dgl gpu benchmark

demo: .venv/.installed
	$(BIN)/dmhant train --config demo

test: .venv/.installed-dev dgl
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PYTEST) -m "not slow and not gpu"

test-slow: .venv/.installed-dev
	$(PYTEST) -m "slow and not gpu"

# The pins must resolve, to wheels alone, against PyPI's torch: a CPU-only build requires less, and hides conflicts.
test-pins: .venv/.installed-dev
	@for platform in linux macos windows; do for setup in 3.14 "3.14 --all-extras" 3.15 "3.15 --extra dev"; do \
	  echo "Resolving for $$platform, Python $$setup"; \
	  MACOSX_DEPLOYMENT_TARGET=14.0 $(UV) pip compile pyproject.toml --constraints $(CONSTRAINTS) \
	    --only-binary :all: --python-platform $$platform --python-version $$setup > /dev/null || exit 1; \
	done; done

dgl: .venv/.installed-dgl

gpu: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'PyTorch sees no CUDA card.')"
	$(BIN)/pytest -q -m gpu
	$(BIN)/python scripts/benchmark.py --device cuda --out runs/benchmark-cuda.json

benchmark: .venv/.installed-dev dgl
	$(BIN)/python scripts/benchmark.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.installed

# DGL has no build for this Python. Its core is a C library that it loads with ctypes, so the build for 3.11 works.
.venv/.installed-dgl: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt networkx packaging requests
	$(BIN)/python -m pip install --quiet --no-deps --only-binary :all: --python-version 3.11 "dgl>=1.1.2,<2" \
	  --target "$$($(BIN)/python -c "import sysconfig; print(sysconfig.get_path('platlib'))")"
	touch $@
