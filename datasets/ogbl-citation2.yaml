# Hu et al. 2020, from the Microsoft Academic Graph (ODC-BY).
name: ogbl-citation2
description: OGB's citation graph (links)
format: ogb
metric: mrr
downloads:
  - file: citation-v2.zip
    url: http://snap.stanford.edu/ogb/data/linkproppred/citation-v2.zip
counts:
  # The listed edges are the training edges.
  nodes: 2927963
  listed_edges: 30387995
  features: 128
  valid: 86596
  test: 86596
recipes:
  link:
    source: published
    settings:
      max_steps: 100  # an epoch over all edges would be thousands of steps
      # The samplers of OGB's examples. Their rate of 0.001 goes with another model, a learned
      # decoder and 200 epochs, so the shared rate stays. Their GraphSAINT has no normalisation and
      # roots its walks at any node. Ours is the paper's: it pre-samples, and walks from nodes that
      # have a training edge.
      cluster-gcn: &cluster {parts: 15000, parts_per_batch: 256}
      cluster-gcn-dgl: *cluster
      graphsaint-rw: &walks {roots: 16384, walk_length: 3}
      graphsaint-rw-dgl: *walks
      # The other methods keep the defaults that follow the graph. The published layer budgets (64
      # to 1,000) would leave most rows of a batch empty here, and the YOSO paper's M is below the
      # default; `--preset paper` has the paper's.
