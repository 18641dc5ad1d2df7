# `make demo` and `make test` set up all that they need, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmark gpu-check docs

demo: .venv/installed
	$(BIN)/sgg demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist worksteal

benchmark: .venv/installed
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[benchmark]"
	$(BIN)/python -m benchmarks

# On a machine with a CUDA GPU: the tests that use it, and then its figures.
gpu-check: .venv/installed-dev
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch finds no GPU")'
	-$(BIN)/sgg doctor --device cuda
	$(BIN)/python -m benchmarks.gpu
	$(BIN)/pytest -q -n 4 -k "cuda or triton or gpu"

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
	"sggnets needs Python 3.11 or later, not %d.%d: try make PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed

docs: .venv/installed
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[docs]"
	$(BIN)/python docs/build_reference.py docs/reference
