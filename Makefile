PYTHON ?= python$(file < .python-version)
BIN := .venv/bin

.PHONY: install demo test test-quick test-cluster test-slow test-gpu test-null-gpu test-package test-image test-lowest lint bench

# Each target installs only what it needs, and leaves a stamp.
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Compiling every module of every library would take pip a minute. Python keeps the few that it imports.
QUICK_INSTALL := $(INSTALL) --no-compile
unexport PYTHONDONTWRITEBYTECODE
WITH_EXTRAS := --editable '.[cluster,onnx]'
QUICK_TESTS := tests/planning tests/science tests/stored_formats
LOWEST := build/lowest

.venv/created: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/product: .venv/created
	$(QUICK_INSTALL) --editable .
	touch $@

.venv/extras: .venv/created
	$(INSTALL) $(WITH_EXTRAS)
	touch $@

.venv/test .venv/lint: .venv/%: .venv/created
	$(QUICK_INSTALL) $(WITH_EXTRAS) --group $*
	touch $@

$(LOWEST)/installed: .venv/created
	$(INSTALL) --group lowest
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	grep -oP '"\K[\w-]+(\[\w+\])?>=[\d.]+' pyproject.toml | sed 's/\[.*\]//; s/>=/==/' > $(LOWEST)/bounds.txt
	$(BIN)/uv pip install --quiet --no-cache --python $(LOWEST) --constraint $(LOWEST)/bounds.txt $(WITH_EXTRAS) --group test
	touch $@

install: .venv/extras

demo: .venv/product
	$(BIN)/scenesweep run demo

test: .venv/test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: .venv/test
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(QUICK_TESTS)

# At the low priority that Ray gives its workers, any other work on the machine would starve them.
test-cluster: .venv/test
	RAY_worker_niceness=0 $(BIN)/pytest -m cluster

test-slow: .venv/test
	$(BIN)/pytest -m 'slow and not cluster' --numprocesses 2 --dist loadfile

test-gpu: .venv/test
	$(BIN)/python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "No CUDA device.")'
	$(BIN)/pytest -m gpu

test-null-gpu: .venv/test
	$(BIN)/python tests/gpu/null_gpu $(BIN)/pytest -m null_gpu --numprocesses 2 -p no:logging tests/gpu

test-package: .venv/test
	$(BIN)/pytest -m package

test-image: .venv/test
	$(BIN)/pytest -m image

test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest --numprocesses 2 --dist loadfile $(QUICK_TESTS) tests/end_to_end/test_surroundings.py

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/product
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.grid
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.large_corpus
	$(BIN)/python -m benchmarks.scheduling busy
	$(BIN)/python -m benchmarks.scheduling search
	$(BIN)/python -m benchmarks.scheduling scale
