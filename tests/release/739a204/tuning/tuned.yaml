# Chosen on the validation scores of 'pinned': 2 trials for each method, 1 seed(s) a trial and up to 0 more a finalist.
# Of the finalists, the first to come within 0.005 of the best score.
tuned_on: 783f0403fab2a22e
epochs: 2
hidden: 8
graphsage: {batch_size: 64, fanouts: [4, 3], lr: 0.02, precompute: on, weight_decay: 0.0}  # valid 0.9600
