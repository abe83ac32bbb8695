# The quickstart tutorial: a low learning rate, and no shuffling.
# Use it with: cp recipes/fashion-quickstart.yaml params.yaml
seed: 0

data:
  source: datasets/fashion-mnist.yaml
  validation: test # train on all 60,000; the val columns then hold test metrics

hardware:
  device: auto
  precision: auto
  threads: auto
  processes: 1

models:
  mlp:
    kind: mlp
    hidden: [512, 512]
    batch_norm: false
    dropout: 0.0
    zero_head: false
    normalize: none
    epochs: 5
    batch_size: 64
    optimizer: sgd
    lr: 0.001
    momentum: 0.9
    schedule: constant
    warmup: 0
    shuffle: false
    flip: false
    shift: 0
    min_epoch_images: 0
