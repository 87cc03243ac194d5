# Hu et al. 2020, from the Microsoft Academic Graph (ODC-BY).
name: ogbn-arxiv
description: OGB's arXiv citation graph
format: ogb
metric: accuracy
downloads:
  - file: arxiv.zip
    url: http://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip
counts:
  nodes: 169343
  listed_edges: 1166243
  features: 128
  classes: 40
  train: 90941
  valid: 29799
  test: 48603
recipes:
  node:
    source: published
    settings:
      # The defaults of GraphSAGE's authors.
      graphsage: &graphsage {fanouts: [25, 10], batch_size: 512, lr: 0.01}
      graphsage-dgl: *graphsage
      vr-gcn: {fanout: 1, batch_size: 1000, lr: 0.01}  # its authors' defaults and README
      # The other methods keep the defaults that follow the graph. Their authors give no recipe for
      # this graph, and the YOSO paper's sizes (a layer budget of 64, 300 edges, M = 128) are far
      # below the defaults; `--preset paper` has those.
  link:
    settings:
      max_steps: 100  # an epoch over all edges would be a thousand steps
