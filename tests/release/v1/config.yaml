epochs: 6
precompute: auto
yoso: {measurements: 128}
