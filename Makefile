PYTHON ?= python$(file < .python-version)
BIN := .venv/bin

.PHONY: install demo test test-quick test-cluster test-slow test-gpu test-null-gpu test-package lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster,dev,onnx]'
	touch $@

demo: install
	$(BIN)/scenesweep run demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/planning tests/science tests/stored_formats

test-cluster: install
	$(BIN)/pytest -m cluster

test-slow: install
	$(BIN)/pytest -m 'slow and not cluster' --numprocesses 2 --dist loadfile

test-gpu: install
	$(BIN)/python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "No CUDA device.")'
	$(BIN)/pytest -m gpu

test-null-gpu: install
	$(BIN)/python tests/gpu/null_gpu $(BIN)/pytest -m null_gpu --numprocesses 2 -p no:logging tests/gpu

test-package: install
	$(BIN)/pytest -m package

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.grid
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.large_corpus
	$(BIN)/python -m benchmarks.scheduling busy
	$(BIN)/python -m benchmarks.scheduling search
	$(BIN)/python -m benchmarks.scheduling scale
