# The runs behind results/reference and docs/findings.md: `make reference DATA=DIR`.
# The targets were fixed beforehand, from the validation curves of GraphSAGE with its defaults.
out: ../results/reference
device: cpu
threads: 2
seeds: 3

datasets:
  # Large real graphs: every method, with the same search and the same seconds.
  - &tuned
    name: wordnet
    seeds: 5
    tune: {trials: 4, confirm: 0}
    settings: {budget: 10, validations: 20, target: 0.77}
    methods: all
  - <<: *tuned
    name: arxiv-tape
    settings: {budget: 8, validations: 16, target: 0.74}
  - <<: *tuned
    name: gnn-re
    settings: {budget: 7, validations: 14, target: 0.80}

  # Five residual layers, with the samplers' defaults. Seed i takes split i.
  - name: minesweeper
    models: [gcn, sage, gat]
    settings: {budget: 8, validations: 12, target: 0.89}
    methods: [graphsage, ladies, cluster-gcn, graphsaint-rw, full-batch]

  # A small graph, with the settings of its card, and the sweep of Figures 4 and 5.
  - name: cora
    settings: {budget: 1.5, validations: 30, target: 0.86}
    methods:
      - graphsage
      - fastgcn
      - ladies
      - cluster-gcn
      - graphsaint-rw
      - {name: yoso, sweep: {measurements: [128, 256, 512, 1024], forward: [compressed, exact]}}
      - full-batch
      - sgc
      - mlp

  - name: pubmed
    settings: {task: link, budget: 10, validations: 12, target: 0.87}
    methods: [graphsage, ladies, cluster-gcn, graphsaint-rw, yoso, full-batch, sgc, untrained]

  # The same two epochs, serial and overlapped. These compare times alone.
  - name: synthetic-reddit
    settings: {epochs: 2, target: 0.9}
    methods: [graphsage, graphsage-dgl, ladies, cluster-gcn, graphsaint-rw, yoso]
  - name: synthetic-reddit
    settings: {epochs: 2, target: 0.9, pipeline: overlap, workers: 1}
    methods: [graphsage, ladies, graphsaint-rw]
