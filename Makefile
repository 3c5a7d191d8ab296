# EXTRAS=cuda or EXTRAS=tpu adds an accelerator's JAX. PYTHON names the interpreter to use.
VENV ?= .venv
EXTRAS ?=
BENCH_FLAGS ?=
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 2 --dist=loadfile --no-loadscope-reorder
TORCH := $(VENV)/torch

.PHONY: setup demo lint test test-all bench

setup:
	@bash scripts/setup.sh "$(VENV)" "$(EXTRAS)"

# With a cache of its own, the demo is the same run whether or not GloVe has been fetched since.
demo: export OWTAL_CACHE = $(CURDIR)/runs/demo_cache
demo: setup
	$(BIN)/python -m owtal_jax.train --config=configs/demo.py
	$(BIN)/python -m owtal_jax.predict --model=runs/demo \
		runs/demo/data/features/test_000.npy runs/demo/data/features/test_001.npy \
		runs/demo/data/features/test_005.npy
	$(BIN)/python -m grounding_jax.train --config=configs/demo_grounding.py
	$(BIN)/python -m grounding_jax.predict --model=runs/demo_grounding \
		--query="someone kicks a ball" runs/demo_grounding/data/features/test_000.npy
	@echo; echo "Reports: runs/demo/report.html and runs/demo_grounding/report.html"

lint: export DENO_NO_UPDATE_CHECK = 1
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deno lint --quiet
	$(BIN)/deno fmt --check --quiet

test: lint
	$(PYTEST) -m 'not slow'

test-all: test
	$(PYTEST) -m slow

# Only the benchmark needs PyTorch, so it stays out of the environment. Without a GPU,
# UV_TORCH_BACKEND=cpu saves a download of 3 GB.
$(TORCH)/.installed: | setup
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --target $(TORCH) torch
	@touch $@

bench: $(TORCH)/.installed
	PYTHONPATH=$(TORCH) $(BIN)/python -m benchmarks.speed $(BENCH_FLAGS)
