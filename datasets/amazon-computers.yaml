# McAuley et al. 2015; Shchur et al. 2018. It has no official split: this one is a seeded 60/20/20.
name: amazon-computers
description: Amazon co-purchases, as plain tables (no download)
format: tables
metric: accuracy
counts:
  nodes: 13752
  edges: 245861
  features: 767
  classes: 10
  train: 8251
  valid: 2750
  test: 2751
fingerprint: bfa8ec5beb56149a
