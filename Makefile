# make bench [DATASET=reddit] [METHODS=yoso,graphsage] [SEEDS=3] [MINUTES=60] [DATA=dir] [ARGS=...]
# Plain `make bench` is a first look that takes under a minute.
ifndef DATASET
bench: DATASET = first-look
bench: METHODS ?= graphsage,fastgcn,cluster-gcn,graphsaint-rw,yoso
bench: LIMIT = --set budget=1.2 --set validations=24 --set hidden=32 --set lr=0.1 --set target=0.8
endif
# MINUTES= lifts the limit. Slurm has none, as nobody knows how long its queue is.
MINUTES ?= $(if $(findstring slurm,$(ARGS)),,60)
LIMIT = $(if $(MINUTES),--minutes $(MINUTES))
IF_GIVEN = $(if $(filter file,$(origin MINUTES)),,$(LIMIT))
DATASET ?= demo
SEEDS ?= 3
# For the set-up: [PYTHON=python3.12] [TORCH="what to give pip"]. By default both are found.

BIN := .venv/bin
RUN = $(BIN)/yoso-bench run --dataset "$(DATASET)" --seeds $(SEEDS) $(if $(DATA),--data-root "$(DATA)")
CHOSEN = $(if $(METHODS),--methods "$(METHODS)")
WITH_DATA = $(if $(DATA),YOSO_BENCH_DATA="$(DATA)")
OWN_RESULTS = $(filter-out results/reference/,$(dir $(wildcard results/*/runs.csv)))

.PHONY: bench figures plots paper reference regimes findings manual speed setup doctor lint
.PHONY: test test-slow test-manual test-bounds test-device test-gpu test-peers peers speed-loader

bench: setup
	$(RUN) $(CHOSEN) $(LIMIT) $(ARGS)

# Figures 1 to 5. A failed run (status 1) shows in the figures, and does not hold back the sweep.
figures: setup
	$(RUN) $(CHOSEN) $(ARGS) || test $$? = 1
	$(RUN) $(ARGS) --methods yoso \
		--sweep yoso.measurements=64,128,256,512,1024,2048 --sweep yoso.forward=compressed,exact

plots: setup
	$(BIN)/yoso-bench plot $(or $(OWN_RESULTS),results/reference) --out plots $(ARGS)

paper reference regimes: setup
	$(WITH_DATA) $(BIN)/yoso-bench study studies/$@.yaml $(IF_GIVEN) $(ARGS)

# The figures and tables of the findings and the README, from the rows in results/reference.
findings: setup
	$(BIN)/python scripts/findings.py

manual: setup
	$(BIN)/python scripts/manual.py

speed: setup
	$(WITH_DATA) $(BIN)/python -m benchmarks.speed $(ARGS)

speed-loader: peers
	$(WITH_DATA) $(BIN)/python benchmarks/loader.py $(ARGS)

# Idle OpenMP threads would otherwise spin on the other worker's core, and slow it tenfold.
PYTEST = $(WITH_DATA) OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

test: setup
	$(PYTEST) -m "not slow and not manual and not peers" $(ARGS)

test-slow: setup
	$(PYTEST) -m slow $(ARGS)

test-manual: setup
	$(PYTEST) --dist load --maxschedchunk 1 -m manual tests/manual $(ARGS)

test-peers: setup
	@sh scripts/peers.sh pyg
	$(PYTEST) -m peers tests/loaders $(ARGS)

# numba's cache does not record the flag, so the methods' kernels get a cache of their own.
test-bounds: setup
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/bounds-cache $(PYTEST) tests/kernels tests/methods tests/loaders/test_draws.py $(ARGS)

test-gpu: setup
	TEST_DEVICE=cuda $(BIN)/pytest tests/device $(ARGS)

# The same tests on a stand-in, which patches torch and so needs processes of its own.
test-device: setup
	TEST_DEVICE=stand-in OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 tests/device $(ARGS)

doctor: setup
	$(BIN)/yoso-bench doctor $(if $(DATA),--data-root "$(DATA)") $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy bench methods
	$(BIN)/lint-imports --no-cache --no-logo

setup:
	@sh scripts/setup.sh "$(PYTHON)" "$(TORCH)"

peers: setup
	@sh scripts/peers.sh pyg graphbolt
