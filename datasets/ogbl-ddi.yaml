# Hu et al. 2020, from DrugBank (CC0).
name: ogbl-ddi
description: OGB's drug interactions (links, no features)
format: ogb
metric: hits@20
downloads:
  - file: ddi.zip
    url: http://snap.stanford.edu/ogb/data/linkproppred/ddi.zip
counts:
  # The edges are the training edges.
  nodes: 4267
  edges: 1067911
  features: 0
  valid: 133489
  test: 133489
fingerprint: 3ae9b6bae2a81af1
recipes:
  link:
    source: default
    settings:
      # Chosen on validation scores with graphsaint-rw. Sizes keep the defaults that follow the graph.
      embeddings: true
      link_decoder: mlp
      link_loss: bce
      lr: 0.005
      batch_size: 8192
