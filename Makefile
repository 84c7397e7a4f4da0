PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
DEMO := OMP_NUM_THREADS=1 $(BIN)/curvbench

.PHONY: install test test-slow demo docs gpu

install: .venv/.everything

test: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m "not slow"

test-slow: .venv/.everything
	$(PYTEST) -m slow

# A race on spiral waves. It has five test shapes, smaller than the core task's, and half its frames.
demo: .venv/.product
	mkdir -p demo
	$(DEMO) generate --surface blobs --pde barkley --resolution 600 --trajectories 166 --steps 4 \
		--out demo/spirals.zarr --overwrite
	$(DEMO) sweep --tasks demo/spirals.zarr --models diffusionnet,curvformer2,calibrated,simulator,persistence \
		--train-steps 400 --lr 0.02 --probe cost --workers 2 --out demo/runs
	$(DEMO) plot demo/spirals.zarr --run demo/runs --models calibrated,diffusionnet,curvformer2 --rollout \
		--out demo/spirals.png
	$(DEMO) leaderboard demo/runs --films --out demo/leaderboard

# The CUDA tests, each network's speed, and training at the published sizes. It resumes. With
# ARGS="--stages 1" it stops within eight minutes, and with ARGS=--rehearse it needs no GPU.
gpu: .venv/.everything
	$(BIN)/python benchmarks/gpu.py $(ARGS)

docs: .venv/.everything
	$(BIN)/python scripts/write_reference.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[cluster,flat,onnx,dev,docs]"
	touch $@ .venv/.product
