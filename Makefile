# Every target sets up .venv first, from the tested versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Tests run side by side, so each process keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: demo test test-slow gpu benchmark

demo: .venv/.installed
	$(BIN)/dmhant train --config demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PYTEST) -m "not slow and not gpu"

test-slow: .venv/.installed-dev
	$(PYTEST) -m "slow and not gpu"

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
