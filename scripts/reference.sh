#!/usr/bin/env bash
# The runs behind results/reference. The real graphs come from $YOSO_BENCH_DATA.
set -euo pipefail
cd "$(dirname "$0")/.."

ours=graphsage,vr-gcn,fastgcn,as-gcn,ladies,cluster-gcn,graphsaint-edge,graphsaint-rw,labor
ours=$ours,yoso,full-batch,sgc
dgl=graphsage-dgl,cluster-gcn-dgl,graphsaint-rw-dgl

run() { .venv/bin/yoso-bench run --out "results/reference/$1" "${@:2}"; }

for name in cora citeseer pubmed amazon-computers; do
    run $name --dataset $name --methods $ours,$dgl
done
run pubmed --dataset pubmed --methods yoso \
    --sweep yoso.measurements=64,128,256,512,1024,2048 --sweep yoso.forward=compressed,exact
run pubmed-link --dataset pubmed --set task=link --methods $ours,untrained
run synthetic-reddit --dataset synthetic-reddit --seeds 1 --set epochs=3 --methods $ours,$dgl
