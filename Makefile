PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test
PIP ?= $(VENV)/bin/pip

.PHONY: example test lint

example: $(VENV)/installed
	mkdir -p out
	$(VENV)/bin/bigalign align examples/data/es.vec.gz examples/data/en.vec.gz \
		--dictionary examples/data/es-en.txt --method auto -o out/es-in-en.vec --overwrite

# Tests start hundreds of processes, which would each compile the package without cached bytecode.
# With --dist loadfile, xdist can wait for ever after it has replaced a worker.
# It would also start last on the files with the fewest tests, which take longest.
test: $(VENV)/installed-$(EXTRAS)
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(VENV)/bin/pytest -q -n 2 --dist loadfile \
		--no-loadscope-reorder --max-worker-restart 0 $(TESTS)

lint: $(VENV)/installed-$(EXTRAS) $(VENV)/installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --quiet --editable ".[search]"
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(PIP) install --quiet --editable ".[$*]"
	touch $@
