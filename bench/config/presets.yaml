# Tables 4 and 5 of the YOSO paper (arXiv 2411.05693) as printed, GraphSAGE's rate of 0.7 included.
# The paper gives one "sampling size" a method. For GraphSAINT we read it as the sampler's own
# budget: edges drawn, or roots. What the tables leave open keeps the dataset's settings.
paper:
  node:
    fallback: ogbn-arxiv
    aliases: {reddit-saint: reddit}
    shared: {model: gcn, depth: 2}
    columns:
      ogbn-arxiv:
        graphsage: {fanouts: [25, 10], lr: 0.7}
        vr-gcn: {fanout: 8, lr: 0.01}
        fastgcn: {samples: 64, lr: 0.01}
        as-gcn: {samples: 128, lr: 0.001}
        ladies: {samples: 64, lr: 0.001}
        cluster-gcn: {lr: 0.01}
        graphsaint-edge: {edges: 300, lr: 0.01}
        graphsaint-rw: {roots: 4000, lr: 0.01}
        yoso: {measurements: 128, lr: 0.01}
      reddit:
        graphsage: {fanouts: [25, 10], lr: 0.01}
        vr-gcn: {fanout: 16, lr: 0.01}
        fastgcn: {samples: 128, lr: 0.001}
        as-gcn: {samples: 512, lr: 0.01}
        ladies: {samples: 128, lr: 0.001}
        cluster-gcn: {lr: 0.005}
        graphsaint-edge: {edges: 600, lr: 0.01}
        graphsaint-rw: {roots: 8000, lr: 0.01}
        yoso: {measurements: 256, lr: 0.01}
      ogbn-products:
        graphsage: {fanouts: [50, 20], lr: 0.01}
        vr-gcn: {fanout: 32, lr: 0.01}
        fastgcn: {samples: 256, lr: 0.001}
        as-gcn: {samples: 1000, lr: 0.01}
        ladies: {samples: 256, lr: 0.001}
        cluster-gcn: {lr: 0.005}
        graphsaint-edge: {edges: 4000, lr: 0.01}
        graphsaint-rw: {roots: 10000, lr: 0.01}
        yoso: {measurements: 512, lr: 0.01}
  link:
    fallback: ogbl-ppa
    aliases: {}
    shared: {model: gcn, depth: 2, link_loss: cosine}
    columns:
      ogbl-ppa:
        graphsage: {fanouts: [25, 10], lr: 0.7}
        vr-gcn: {fanout: 8, lr: 0.01}
        fastgcn: {samples: 64, lr: 0.01}
        as-gcn: {samples: 128, lr: 0.001}
        ladies: {samples: 64, lr: 0.001}
        cluster-gcn: {lr: 0.01}
        graphsaint-edge: {edges: 300, lr: 0.01}
        graphsaint-rw: {roots: 4000, lr: 0.01}
        yoso: {measurements: 128, lr: 0.01}
      ogbl-citation2:
        graphsage: {fanouts: [50, 20], lr: 0.01}
        vr-gcn: {fanout: 32, lr: 0.01}
        fastgcn: {samples: 256, lr: 0.001}
        as-gcn: {samples: 1000, lr: 0.01}
        ladies: {samples: 256, lr: 0.001}
        cluster-gcn: {lr: 0.005}
        graphsaint-edge: {edges: 4000, lr: 0.01}
        graphsaint-rw: {roots: 10000, lr: 0.01}
        yoso: {measurements: 512, lr: 0.01}
