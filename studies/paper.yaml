# The YOSO paper's comparison on its five datasets, for a GPU: `make paper`.
# It downloads the graphs, and writes Figures 1 to 5, Table 1 and report.html to results/paper.
out: ../results/paper
device: cuda
preset: paper  # its Tables 4 and 5 as printed; `preset: false` gives each card's settings
seeds: 3

# full-batch is not in the paper. It shows what sampling costs and saves.
methods: [graphsage, vr-gcn, fastgcn, as-gcn, ladies, cluster-gcn, graphsaint-edge, graphsaint-rw,
          yoso, full-batch]

datasets:
  - ogbn-arxiv
  - reddit-saint  # the version of Reddit in the paper's Table 2
  - name: ogbn-products
    sweep: &sizes {yoso.measurements: [64, 128, 256, 512, 1024, 2048]}  # Figures 4 and 5
  - ogbl-ppa
  - name: ogbl-citation2
    sweep: *sizes
