# The citations of ogbn-arxiv (Hu et al. 2020; ODC-BY), from the citing paper to the cited one. A
# paper's class is its year, cut at 2014, 2016, 2018 and 2019 (Lim et al. 2021). The features are
# those of arxiv-tape and the split is a seeded 60/20/20 one, so its scores are not published ones.
name: arxiv-year
description: arXiv's directed citations, labelled by year, as plain tables (no download)
format: tables
metric: accuracy
direction: directed
counts:
  nodes: 169343
  listed_edges: 1166243
  features: 200
  classes: 5
  train: 101605
  valid: 33869
  test: 33869
fingerprint: 28cdcd61a3e5fddc
