PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
DEMO_MODELS := persistence fem meshfree linear gat

.PHONY: install test test-slow demo docs

install: .venv/.everything

test: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m "not slow"

test-slow: .venv/.everything
	$(PYTEST) -m slow

demo: .venv/.product
	mkdir -p demo
	$(BIN)/curvbench generate --task wrinkle/heat --out demo/wrinkle.zarr --overwrite
	for model in $(DEMO_MODELS); do \
		$(BIN)/curvbench evaluate --model $$model --data demo/wrinkle.zarr --out demo/runs || exit; \
	done
	$(BIN)/curvbench plot demo/wrinkle.zarr --out demo/wrinkle.png
	$(BIN)/curvbench leaderboard demo/runs --out demo/leaderboard

docs: .venv/.everything
	$(BIN)/python scripts/write_reference.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[cluster,flat,mesh,dev,docs]"
	touch $@ .venv/.product
