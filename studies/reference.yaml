# The runs behind results/reference: `make reference DATA=DIR`.
# Every run ends by the default rule or at its share of the minutes, and races to the harness's target.
out: ../results/reference
device: cpu
threads: 2
minutes: 300
seeds: 3
tune: {trials: 4, confirm: 0}
methods:
  [graphsage, labor, fastgcn, ladies, cluster-gcn, graphsaint-rw, gas, yoso, full-batch, sgc, sign, mlp]

datasets:
  # With the paper's other baselines, the sweep of its Figures 4 and 5, and label propagation.
  - name: wordnet
    methods:
      - graphsage
      - labor
      - vr-gcn
      - fastgcn
      - as-gcn
      - ladies
      - cluster-gcn
      - graphsaint-edge
      - graphsaint-rw
      - gas
      - {name: yoso, sweep: {measurements: [128, 256, 512, 1024, 2048]}}
      - yoso-smooth
      - full-batch
      - sgc
      - sgc-smooth
      - sign
      - mlp

  - gnn-re

  # Only rgcn tells directions and types of edge apart. YOSO, SGC and SIGN need a plain GCN.
  - {name: arxiv-year, direction: undirected}
  - {name: arxiv-year, direction: both, model: rgcn}
  - {name: dblp, models: [gcn, rgcn]}

  # On wordnet's and arxiv-tape's links, the untrained control passes the target.
  - name: amazon-computers
    task: link
    methods: [graphsage, labor, ladies, cluster-gcn, graphsaint-rw, yoso, sgc, untrained]

  - name: wordnet
    features: disk
    methods: [graphsage, labor, ladies, cluster-gcn, graphsaint-rw, yoso, sgc]

  - name: wordnet
    world_size: 2
    methods: [graphsage, ladies, cluster-gcn, graphsaint-rw]
