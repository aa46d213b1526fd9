# Each target first brings .venv up to date, with the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PACKAGES := $(patsubst %/py.typed,%,$(wildcard */py.typed))

# mypy can follow only a strict editable install, which links each file by name. So a stamp is
# named after the list of source files, and adding or removing one installs again.
LINK := $(PIP) --no-build-isolation --config-settings editable_mode=strict --editable
FILES := $(firstword $(shell find $(PACKAGES) -type f ! -name '*.pyc' | LC_ALL=C sort | cksum))
RUNTIME := $(VENV)/runtime-$(FILES).stamp
DEV := $(VENV)/dev-$(FILES).stamp

# Tests start hundreds of processes, each of which would otherwise compile the package again.
unexport PYTHONDONTWRITEBYTECODE
# The workers fill the cores, so NumPy's threads would only spin against each other.
PYTEST := OPENBLAS_NUM_THREADS=1 PATH="$(abspath $(BIN)):$$PATH" \
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup
# The formulas, the rules, the proofs and the readers, without their simulations.
UNIT := tests/projections/rules tests/runners/studies \
	$(patsubst %,tests/projections/statistics/test_%.py,factors formulas means superseded) \
	tests/ledger/format/test_leaves.py $(patsubst %,tests/ledger/proofs/test_%.py,merkle notes) \
	$(patsubst %,tests/runners/files/test_%.py,comments documents tables) \
	$(patsubst %,tests/runners/providers/test_%.py,model replies scripted)

.PHONY: demo unit test test-services soak mutate lint docs schemas bench simulate
.NOTPARALLEL:

demo: $(RUNTIME)
	$(BIN)/evalledger demo

unit: $(DEV)
	$(PYTEST) -m "not services" $(UNIT) $(ARGS)

test: $(DEV)
	$(PYTEST) -m "not services" $(ARGS)

# The other tests. `.ci/services/start` prints the variables that they need.
test-services: $(DEV)
	$(PYTEST) -m services $(ARGS)

mutate: $(DEV)
	$(BIN)/python tests/mutation/mutate.py $(ARGS)

# 125 kills for each of four commands on two databases. Without PostgreSQL it fails.
soak: $(DEV)
	EVALLEDGER_TEST_KILLS=125 EVALLEDGER_TEST_NO_SKIPS=1 \
		$(BIN)/pytest tests/faults/test_kills.py -k any_moment -rP --show-capture=stdout $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(PACKAGES:%=-p evalledger.%)
	$(BIN)/lint-imports

docs: $(DEV)
	$(BIN)/mkdocs build --strict

schemas: $(RUNTIME)
	$(BIN)/python -m evalledger.cli.schemas schemas
	$(BIN)/python docs/generate.py

bench: $(RUNTIME)
	PATH="$$(cd $(BIN) && pwd):$$PATH" $(BIN)/python benchmarks/run.py $(ARGS)

simulate: $(RUNTIME)
	$(BIN)/python benchmarks/simulate.py $(ARGS)

$(VENV)/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "evalledger needs Python 3.11 or newer: try make PYTHON=python3.11" >&2; exit 2; }
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(RUNTIME): pyproject.toml constraints.txt $(VENV)/created
	@echo "Installing evalledger into $(VENV) ..."
	@rm -f $(VENV)/*.stamp
	@$(PIP) setuptools
	@$(LINK) .
	@touch $@

$(DEV): pyproject.toml constraints.txt $(VENV)/created
	@echo "Installing evalledger and its development tools into $(VENV) ..."
	@rm -f $(VENV)/*.stamp
	@$(PIP) setuptools
	@$(LINK) '.[dev]'
	@touch $(RUNTIME) $@
