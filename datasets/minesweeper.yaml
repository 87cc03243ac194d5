# Platonov et al. 2023, from their own file. They generated it: a 100 × 100 grid in which a cell is
# joined to the eight around it, and a fifth of the cells are mines. The features give the number of
# mines next to a cell, one-hot, and hide it for half of the cells. The ten splits are theirs.
name: minesweeper
description: A generated Minesweeper grid that needs a deep model; ten splits
format: heterophilous
metric: roc-auc
synthetic: true
downloads:
  - file: minesweeper.npz
    url: https://github.com/yandex-research/heterophilous-graphs/raw/main/data/minesweeper.npz
    sha256: e664c8dacf1e8ac466c2c09ed4b237bd2c5541f47a6eae9c6092cb87f16412b3
counts:
  nodes: 10000
  edges: 39402
  features: 7
  classes: 2
  train: 5000
  valid: 2500
  test: 2500
fingerprint: 9c22795772276bd8
recipes:
  node:
    settings:
      split: all
      model: sage
      depth: 5
      hidden: 64
      norm: layer
      residual: true
