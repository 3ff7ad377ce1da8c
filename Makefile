# Every target sets up its own environment in .venv. `make test PYTHON=...` picks the interpreter.
BIN := .venv/bin
SHORT_SUITE := tests/test_released.py tests/_data tests/_kernels tests/_plots tests/_posterior \
	tests/_pymc/test_call_stack.py tests/_pymc/test_private_api.py tests/_refit/test_extend.py \
	tests/estimators/test_estimator_inputs.py tests/estimators/test_scikit_learn.py
NO_PYTHON := Python 3.12, 3.13 or 3.14 is needed. Install one, or give its path as PYTHON=

# The kernels change as you work, so they are compiled at their first use and not at install.
INSTALL := HATCH_BUILD_NO_HOOKS=1

.PHONY: demo test test-slow test-oldest lint docs gallery benchmark

demo: .venv/.examples
	$(BIN)/python examples/gallery/salaries.py

test: lint
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/.dev
	$(BIN)/pytest -n 2 -m slow

# A short suite on the lowest version that pyproject.toml allows of each dependency, extras included.
test-oldest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip compile --quiet --python build/oldest --resolution lowest-direct \
		--extra dask --extra examples --extra estimators \
		--only-binary :all: --output-file build/oldest/pins.txt pyproject.toml
	$(INSTALL) $(BIN)/uv pip install --quiet --python build/oldest --compile-bytecode \
		--constraints build/oldest/pins.txt --editable '.[dev]'
	NUMBA_CACHE_DIR=build/oldest/numba build/oldest/bin/pytest -n 2 $(SHORT_SUITE)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

gallery: .venv/.gallery
	$(BIN)/python docs/make_gallery.py

benchmark: .venv/.benchmarks .venv/.peers
	$(BIN)/python benchmarks/real.py

.venv/pyvenv.cfg:
	"$(or $(shell /bin/sh .ci/find-python $(PYTHON)),$(error $(NO_PYTHON)))" -m venv .venv

.PRECIOUS: .venv/.%
.venv/.%: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) $(BIN)/python -m pip install --quiet --compile --editable '.[$*]'
	@touch $@

# The tests need uv in any case, and it installs their many packages several times as fast.
.venv/.dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	@touch $@
