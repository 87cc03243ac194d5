# Hu et al. 2020 (CC0).
name: ogbl-ppa
description: OGB's protein associations (links)
format: ogb
metric: hits@100
downloads:
  - file: ppassoc.zip
    url: http://snap.stanford.edu/ogb/data/linkproppred/ppassoc.zip
counts:
  # The listed edges are the training edges.
  nodes: 576289
  listed_edges: 21231931
  features: 58
  valid: 6062562
  test: 3031780
recipes:
  link:
    source: default
    settings:
      max_steps: 100  # an epoch over all edges would be thousands of steps
      # All methods keep the defaults that follow the graph. Only the YOSO paper has settings for
      # this graph, and its sizes (a layer budget of 64, 300 edges, M = 128) are far below the
      # defaults; `--preset paper` has those.
