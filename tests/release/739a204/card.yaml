name: pinned
description: A card of the first release
format: generated
synthetic: true
metric: micro-f1
generator: {nodes: 600, edges: 4000, features: 16, communities: 4, train: 300, valid: 150, test: 150, signal: 3}
recipes:
  node:
    source: tuned
    settings:
      hidden: 32
      graphsage: {fanouts: [4, 3], lr: 0.02}
