PYTHON ?= python3
BIN := .venv/bin
# On Linux, PyPI's torch brings gigabytes of CUDA libraries. Without a GPU, take PyTorch's own CPU build.
CPU_ONLY := $(if $(filter Linux,$(shell uname -s)),$(if $(shell command -v nvidia-smi),,yes))

.PHONY: setup demo test test-lowest lint bench

setup: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
ifdef CPU_ONLY
	-$(BIN)/pip install --quiet --no-deps --retries 0 --timeout 20 --index-url https://download.pytorch.org/whl/cpu $$(grep '^torch==' requirements.lock)
endif
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: setup
	$(BIN)/asymcli train heston
	$(BIN)/asymcli eval latest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# The tests on the oldest version of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	sed -n 's/.*"\([a-z][a-z0-9-]*\)\(\[.*\]\)*>=\([0-9.]*\)".*/\1==\3/p' pyproject.toml > build/lowest/pins.txt
	build/lowest/bin/pip install --quiet --constraint build/lowest/pins.txt --editable '.[dev]'
	build/lowest/bin/pytest --numprocesses 2 --dist worksteal

bench: setup
	$(BIN)/python -m benchmarks.scorecard
	$(BIN)/python -m benchmarks.many_inputs 0.15
	$(BIN)/python -m benchmarks.structure
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.prediction
	$(BIN)/python -m benchmarks.outside
	$(BIN)/python -m benchmarks.exotics
	$(BIN)/python -m benchmarks.fewest_calls
	$(BIN)/python -m benchmarks.fewest_calls --calls
	$(BIN)/python -m benchmarks.desk
	for study in fits large files loop probing verdict domain; do $(BIN)/python -m benchmarks.ablations $$study; done
	$(BIN)/python -m benchmarks.small_files
	$(BIN)/python -m benchmarks.calibration size
	$(BIN)/python -m benchmarks.risk
	$(BIN)/python -m benchmarks.risk_features
	$(BIN)/python -m benchmarks.exposure
