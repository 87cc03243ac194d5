datasets: [card.yaml]
methods: [graphsage, sgc]
seeds: 1
settings: {hidden: 8, epochs: 2}
tune: {trials: 2, confirm: 0}
device: cpu
threads: 1
out: study
