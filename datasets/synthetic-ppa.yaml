name: synthetic-ppa
description: Synthetic links, the size of ogbl-ppa
format: generated
synthetic: true
metric: hits@100
generator:
  nodes: 576289
  edges: 21231931
  features: 58
  communities: 58
  valid: 6062562
  test: 3031780
  negatives: 3000000
recipes_of: ogbl-ppa
