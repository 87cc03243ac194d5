# The graph, labels and split of ogbn-arxiv (Hu et al. 2020; ODC-BY), with other features: a language
# model's five ranked guesses of each paper's category from its title and abstract, one-hot. They
# come from TAPE (He et al. 2024; MIT): gpt_preds/ogbn-arxiv.csv in github.com/XiaoxinHe/TAPE, at
# commit 26f1e43b6aa9. The features are model-made, so its scores are not those of ogbn-arxiv.
name: arxiv-tape
description: ogbn-arxiv's graph with model-made features, as plain tables (no download)
format: tables
metric: accuracy
counts:
  nodes: 169343
  edges: 1157799
  features: 200
  classes: 40
  train: 90941
  valid: 29799
  test: 48603
fingerprint: 16b1aed4b1c91b4d
