# Every target sets up .venv first, from the tested versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
CONSTRAINTS ?= constraints.txt
OLDEST ?= .venv/oldest
UV := $(BIN)/uv --quiet --no-python-downloads
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Tests run side by side, so each process keeps to one thread.
JOBS ?= 2
PYTEST = OMP_NUM_THREADS=1 $(1)/pytest -q -n $(JOBS) --dist loadfile

.PHONY: demo test test-slow test-pins test-oldest gpu benchmark

demo: .venv/.installed
	$(BIN)/dmhant train --config demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(call PYTEST,$(BIN)) -m "not slow and not gpu"

test-slow: .venv/.installed-dev
	$(call PYTEST,$(BIN)) -m "slow and not gpu"

# The pins must resolve, to wheels alone, against PyPI's torch: a CPU-only build requires less, and hides conflicts.
test-pins: .venv/.installed-dev
	@for platform in linux macos windows; do for python in 3.11 3.12 3.13; do for extras in "" --all-extras; do \
	  echo "Resolving for $$platform, Python $$python $$extras"; \
	  MACOSX_DEPLOYMENT_TARGET=14.0 $(UV) pip compile pyproject.toml $$extras --constraints $(CONSTRAINTS) \
	    --only-binary :all: --python-platform $$platform --python-version $$python > /dev/null || exit 1; \
	done; done; done

# The quick tests on the lower bounds in pyproject.toml. It needs Python 3.11, and downloads a second torch.
test-oldest: .venv/.installed-dev
	$(UV) venv --clear --python $(BIN)/python $(OLDEST)
	$(UV) pip install --python $(OLDEST) --resolution lowest-direct --editable ".[test]"
	$(call PYTEST,$(OLDEST)/bin) -m "not slow and not gpu"

gpu: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'PyTorch sees no CUDA card.')"
	$(BIN)/pytest -q -m gpu
	$(BIN)/python scripts/benchmark.py --device cuda --out runs/benchmark-cuda.json

benchmark: .venv/.installed-dev
	$(BIN)/python scripts/benchmark.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.installed
