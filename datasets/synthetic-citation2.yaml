name: synthetic-citation2
description: Synthetic links, the size of ogbl-citation2
format: generated
synthetic: true
metric: mrr
generator:
  nodes: 2927963
  edges: 30387995
  features: 128
  communities: 200
  valid: 86596
  test: 86596
  negatives: 1000
recipes_of: ogbl-citation2
