name: cora
description: Cora citation graph
format: planetoid
