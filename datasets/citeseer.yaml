name: citeseer
description: CiteSeer citation graph
format: planetoid
