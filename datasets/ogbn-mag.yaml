# Hu et al. 2020, from the Microsoft Academic Graph (ODC-BY). Only papers have features and labels.
name: ogbn-mag
description: OGB's typed graph of papers, authors, institutions and fields
format: ogb-typed
metric: accuracy
downloads:
  - file: mag.zip
    url: http://snap.stanford.edu/ogb/data/nodeproppred/mag.zip
counts:
  nodes: 1939743
  listed_edges: 21111007
  features: 128
  classes: 349
recipes:
  node:
    source: published
    settings:
      # OGB's examples. They merge a citation with its reverse, where direction=both keeps two
      # relations. Their GraphSAINT takes plain means, to which `rescaled` is nearest, and roots its
      # walks at any node.
      model: rgcn
      hidden: 64
      dropout: 0.5
      graphsage: &graphsage {fanouts: [20, 25], batch_size: 1024, lr: 0.01}
      graphsage-dgl: *graphsage
      cluster-gcn: {parts: 5000, parts_per_batch: 500, lr: 0.005}
      graphsaint-rw: {roots: 20000, walk_length: 2, messages: rescaled, lr: 0.005}
