# Hu et al. 2020 (ODC-BY). Only its arXiv papers, about 1.4% of the nodes, have labels.
name: ogbn-papers100m
description: OGB's citation graph of 111M papers, with 57 GB of features
format: ogb-binary
metric: accuracy
downloads:
  - file: papers100M-bin.zip
    url: http://snap.stanford.edu/ogb/data/nodeproppred/papers100M-bin.zip
counts:
  nodes: 111059956
  listed_edges: 1615685872
  features: 128
  classes: 172
