# McAuley et al. 2015; Shchur et al. 2018. It has no official split: this one is a seeded 60/20/20.
name: amazon-computers
description: Amazon co-purchases
format: [tables, packed-npz]  # a copy as plain tables, or the authors' file
metric: accuracy
downloads:
  - file: amazon_electronics_computers.npz
    url: https://github.com/shchur/gnn-benchmark/raw/master/data/npz/amazon_electronics_computers.npz
counts:
  nodes: 13752
  edges: 245861
  features: 767
  classes: 10
  train: 8251
  valid: 2750
  test: 2751
fingerprint: bfa8ec5beb56149a
target: 0.9075  # 0.01 under the validation score of full-batch with seed 0
recipes:
  node:
    settings:
      scaling: standard  # it validated higher than unit rows, in a fraction of the steps
