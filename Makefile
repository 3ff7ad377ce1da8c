# Every target sets up its own environment in .venv. `make test PYTHON=...` picks the interpreter.
BIN := .venv/bin
NO_PYTHON := Python 3.12, 3.13 or 3.14 is needed. Install one, or give its path as PYTHON=

.PHONY: demo test lint docs benchmark

demo: .venv/.examples
	$(BIN)/python examples/hitters.py

test: lint
	$(BIN)/pytest -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

benchmark: .venv/.benchmarks .venv/.peers
	$(BIN)/python benchmarks/real.py

.venv/pyvenv.cfg:
	"$(or $(shell /bin/sh .ci/find-python $(PYTHON)),$(error $(NO_PYTHON)))" -m venv .venv

.PRECIOUS: .venv/.%
.venv/.%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --compile --editable '.[$*]'
	@touch $@
