# Each target makes the environment it needs. PYTHON may be 3.11, 3.12 or 3.13.
PYTHON ?= python3
DEV ?= .venv
DEMO ?= .venv-demo

.PHONY: demo test lint

demo: $(DEMO)/.ready
	$(DEMO)/bin/gdpar demo

test: $(DEV)/.ready
	OMP_NUM_THREADS=1 $(DEV)/bin/pytest -q -n 2 --dist loadfile $(ARGS)

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy

$(DEMO)/.ready: pyproject.toml
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/pip install -q -e .
	touch $@

$(DEV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install -q torch==2.13.0
	$(DEV)/bin/pip install -q -e ".[dev]"
	@# Its requirements would hold pandas below 3, on which it runs and users are.
	$(DEV)/bin/pip install -q --no-deps lifelines
	touch $@
