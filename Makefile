# Each target makes the environment it needs.
PYTHON ?= python$(shell cat .python-version)
DEV ?= .venv
DEMO ?= .venv-demo

.PHONY: demo test lint

demo: $(DEMO)/.ready
	$(DEMO)/bin/gdpar demo

test: $(DEV)/.ready
	OMP_NUM_THREADS=1 $(DEV)/bin/pytest -q -n 2 --dist worksteal $(ARGS)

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
	@# uv unpacks torch's several gigabytes far faster than pip.
	$(DEV)/bin/pip install -q uv
	$(DEV)/bin/uv pip install -q --compile-bytecode --python $(DEV) -e ".[dev]"
	@# Its requirements would hold pandas below 3, on which it runs and users are.
	$(DEV)/bin/uv pip install -q --python $(DEV) --no-deps lifelines
	touch $@
