# make bench [DATASET=reddit] [METHODS=yoso,graphsage] [SEEDS=3] [DATA=dir] [ARGS=...]
DATASET ?= demo
SEEDS ?= 3
PYTHON ?= python3
TORCH ?= torch==2.13.0

BIN := .venv/bin
READY := .venv/.installed
RUN = $(BIN)/yoso-bench run --dataset "$(DATASET)" --seeds $(SEEDS) $(if $(DATA),--data-root "$(DATA)")
CHOSEN = $(if $(METHODS),--methods "$(METHODS)")
WITH_DATA = $(if $(DATA),YOSO_BENCH_DATA="$(DATA)")
OWN_RESULTS = $(filter-out results/reference/,$(dir $(wildcard results/*/runs.csv)))

.PHONY: bench figures plots speed setup test test-bounds test-gpu lint

bench: $(READY)
	$(RUN) $(CHOSEN) $(ARGS)

# Figures 1 to 5. A failed run (status 1) shows in the figures, and does not hold back the sweep.
figures: $(READY)
	$(RUN) $(CHOSEN) $(ARGS) || test $$? = 1
	$(RUN) $(ARGS) --methods yoso \
		--sweep yoso.measurements=64,128,256,512,1024,2048 --sweep yoso.forward=compressed,exact

plots: $(READY)
ifneq ($(OWN_RESULTS),)
	$(BIN)/yoso-bench plot $(OWN_RESULTS) --out plots $(ARGS)
else
	$(BIN)/yoso-bench plot results/reference --out plots/reference $(ARGS)
	$(BIN)/yoso-bench plot results/reference/pubmed --out plots/reference/pubmed $(ARGS)
endif

speed: $(READY)
	$(WITH_DATA) $(BIN)/python -m benchmarks.speed $(ARGS)

# Idle OpenMP threads would otherwise spin on the other worker's core, and slow it tenfold.
test: $(READY)
	$(WITH_DATA) OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# numba's cache does not record the flag, so the methods' kernels get a cache of their own.
test-bounds: $(READY)
	$(WITH_DATA) NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/bounds-cache OMP_WAIT_POLICY=passive \
		$(BIN)/pytest --numprocesses 2 --dist loadfile tests/kernels tests/methods $(ARGS)

test-gpu: $(READY)
	$(BIN)/pytest tests/training/test_cuda.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy bench methods
	$(BIN)/lint-imports --no-cache --no-logo

setup: $(READY)

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable ".[dgl,pyg,tune,slurm,dev]"
	touch $@
