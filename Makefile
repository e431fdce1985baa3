PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadfile

# Only the modules that are imported get compiled, and only once for the tests' many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint

# A small network with random weights stands in for the default, so that nothing is downloaded.
demo: .venv/.installed runs/synthetic
	$(BIN)/oscc-tl train --data runs/synthetic/photographs --labels runs/synthetic/patients.csv \
	  --label-column Diagnosis --out runs/demo --model baseline --image-size 64 --epochs 0 --overwrite
	@echo "Open runs/demo/report.html. Each patient's answer is in runs/demo/groups.csv."

runs/synthetic: | .venv/.installed
	$(BIN)/python -m oscc_tl.data.named.demo $@

# A process has one Keras backend, so what depends on the backend runs a second time.
test: .venv/.installed-dev
	KERAS_BACKEND=tensorflow $(PYTEST)
	KERAS_BACKEND=jax $(PYTEST) -m both_backends

quick: .venv/.installed-dev
	KERAS_BACKEND=tensorflow $(PYTEST) -m "not slow"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e .
	touch $@

.venv/.installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[dev]"
	touch $@ .venv/.installed
