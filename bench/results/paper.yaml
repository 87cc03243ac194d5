# THE PAPER'S figures, as the YOSO paper prints them. None of them was measured by this project.
# The paper timed one desktop GPU (its appendix A.1).
method: yoso
size_setting: yoso.measurements

# Section 6.2: the mean reduction against its eight baselines, by task.
training_time_cut: {node: 0.753, link: 0.7213}
sampling_time_cut: {node: 0.957, link: 0.805}
# Section 1: the lowest and highest share of a baseline's training time that sampling takes.
sampling_share: [0.357, 0.64]

# Table 1. Its Reddit has 11,606,919 edges, which is GraphSAINT's copy.
scores:
  - dataset: ogbn-arxiv
    task: node
    split: official
    metric: accuracy
    note: The paper's text gives 0.71 for YOSO.
    methods:
      {graphsage: 0.72, vr-gcn: 0.697, fastgcn: 0.438, as-gcn: 0.687, ladies: 0.649,
       cluster-gcn: 0.653, graphsaint-edge: 0.702, graphsaint-rw: 0.701, yoso: 0.72}
  - dataset: reddit-saint
    task: node
    split: official
    metric: micro-f1
    note: Reddit is usually trained inductively.
    methods:
      {graphsage: 0.949, vr-gcn: 0.962, fastgcn: 0.927, as-gcn: 0.964, ladies: 0.927,
       cluster-gcn: 0.966, graphsaint-edge: 0.967, graphsaint-rw: 0.967, yoso: 0.967}
  - dataset: ogbn-products
    task: node
    split: official
    metric: accuracy
    methods:
      {graphsage: 0.772, vr-gcn: 0.699, fastgcn: 0.404, as-gcn: 0.51, ladies: 0.501,
       cluster-gcn: 0.769, graphsaint-edge: 0.792, graphsaint-rw: 0.783, yoso: 0.787}
  - dataset: ogbl-ppa
    task: link
    split: official
    metric: hits@100
    methods:
      {graphsage: 0.1704, vr-gcn: 0.1704, fastgcn: 0.1088, as-gcn: 0.1245, ladies: 0.1131,
       cluster-gcn: 0.2053, graphsaint-edge: 0.2143, graphsaint-rw: 0.2263, yoso: 0.2238}
  - dataset: ogbl-citation2
    task: link
    split: official
    metric: mrr
    methods:
      {graphsage: 0.8054, vr-gcn: 0.7967, fastgcn: 0.6555, as-gcn: 0.6593, ladies: 0.6693,
       cluster-gcn: 0.7904, graphsaint-edge: 0.8039, graphsaint-rw: 0.8054, yoso: 0.8025}
