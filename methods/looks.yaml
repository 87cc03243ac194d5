# The colour and marker of each built-in method in the figures. Any other method gets a look from
# its name, with a marker that is not used here.
#
# The colours are Paul Tol's muted scheme, which is colour-blind safe. No palette is with more
# colours, so related methods share one, and differ in their marker and dashes.
graphsage: {colour: "#332288", marker: o}
graphsage-dgl: {colour: "#332288", marker: s, dashes: [2, 1]}
shadow: {colour: "#0077BB", marker: ">", dashes: [5, 1, 1, 1]}
labor: {colour: "#CC6677", marker: X}
vr-gcn: {colour: "#88CCEE", marker: s, dashes: [4, 1.5]}
gas: {colour: "#88CCEE", marker: D}
fastgcn: {colour: "#117733", marker: "^", dashes: [5, 1, 1, 1]}
as-gcn: {colour: "#DDCC77", marker: v, dashes: [2, 1]}
ladies: {colour: "#AA4499", marker: D}
pladies: {colour: "#AA4499", marker: p, dashes: [4, 1.5]}
cluster-gcn: {colour: "#44AA99", marker: P, dashes: [4, 1.5]}
cluster-gcn-dgl: {colour: "#44AA99", marker: s, dashes: [2, 1]}
random-node: {colour: "#44AA99", marker: h, dashes: [5, 1, 1, 1]}
ppr: {colour: "#0077BB", marker: "8", dashes: [4, 1.5]}
graphsaint-edge: {colour: "#882255", marker: "<", dashes: [5, 1, 1, 1]}
graphsaint-rw: {colour: "#999933", marker: ">"}
graphsaint-rw-dgl: {colour: "#999933", marker: s, dashes: [2, 1]}
yoso: {colour: "#EE5500", marker: "*"}
yoso-smooth: {colour: "#EE5500", marker: p, dashes: [4, 1.5]}
full-batch: {colour: "#000000", marker: o}
sgc: {colour: "#666666", marker: s}
sgc-smooth: {colour: "#666666", marker: D}
sign: {colour: "#666666", marker: P}
untrained: {colour: "#999999", marker: "^"}
mlp: {colour: "#999999", marker: v}
