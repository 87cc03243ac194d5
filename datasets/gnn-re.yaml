# GNN-RE (Alrahis et al. 2021): the 37 "Interconnected-Modules" netlists, put through the authors'
# parser (github.com/DfX-NYUAD/GNN-RE, at commit 567ece42ed22). A node is a gate, and its label the
# kind of module that it is part of. The authors' split holds whole circuits out, so the task is
# inductive. One class is 78% of the test set, so accuracy would say little.
name: gnn-re
description: Gates of 37 circuits, inductive, in GraphSAINT's layout (no download)
format: graphsaint
metric: macro-f1
counts:
  nodes: 104727
  edges: 217569
  features: 34
  classes: 5
  train: 96251
  valid: 1938
  test: 6538
fingerprint: 7873f9116c6e7df4
recipes:
  node:
    settings:
      protocol: inductive
      scaling: standard  # it validated better than unit rows for GraphSAGE, YOSO and SGC
