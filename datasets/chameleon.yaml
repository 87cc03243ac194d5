# Links between Wikipedia's pages on chameleons (Rozemberczki et al. 2021; MIT), in the directed file
# of Platonov et al. 2023 with its ten splits. Many nodes are copies of others, so a model can score
# by finding them: use it to test direction, and not to rank methods.
name: chameleon
description: Directed links between Wikipedia pages; ten splits
format: heterophilous
metric: accuracy
direction: directed
downloads:
  - file: chameleon_directed.npz
    url: https://github.com/yandex-research/heterophilous-graphs/raw/main/data/chameleon_directed.npz
    sha256: 34aea6b6888063544232100d53d4aa7e87e37953ec8dd3a7092afb25bb2f0328
counts:
  nodes: 2277
  listed_edges: 36101
  features: 2325
  classes: 5
fingerprint: 6761834ebdfb8ccf
recipes:
  node:
    settings:
      split: all
