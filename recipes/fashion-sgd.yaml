# A Fashion-MNIST tutorial with SGD, and a deeper network with dropout to beat it.
# Use it with: cp recipes/fashion-sgd.yaml params.yaml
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
    hidden: [512, 256]
    batch_norm: false
    dropout: 0.0
    zero_head: false
    normalize: none
    epochs: 10
    batch_size: 64
    optimizer: sgd
    lr: 0.01
    momentum: 0.9
    schedule: constant
    warmup: 0
    shuffle: true
    flip: false
    shift: 0
    min_epoch_images: 0

  deep:
    kind: mlp
    hidden: [512, 256, 128, 64]
    batch_norm: true
    dropout: 0.1
    normalize: none
    epochs: 10
    batch_size: 64
    optimizer: sgd
    lr: 0.03
    momentum: 0.9
    schedule: linear
    flip: false
    shift: 0
    min_epoch_images: 0
