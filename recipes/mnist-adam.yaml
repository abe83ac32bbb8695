# The usual first MNIST tutorial, and a small CNN to beat it.
# Use it with: cp recipes/mnist-adam.yaml params.yaml
seed: 0

data:
  source: datasets/mnist.yaml
  validation: test # train on all 60,000; the val columns then hold test metrics

hardware:
  device: auto
  precision: auto
  threads: auto
  processes: 1

models:
  mlp:
    kind: mlp
    hidden: [128, 64]
    batch_norm: false
    dropout: 0.0
    zero_head: false
    normalize: [0.1307, 0.3081]
    epochs: 5
    batch_size: 64
    optimizer: adam
    lr: 0.001
    schedule: constant
    warmup: 0
    shuffle: true
    flip: false
    shift: 0
    min_epoch_images: 0

  cnn:
    kind: cnn
    layers: [16, pool, 32, pool]
    hidden: [128]
    normalize: [0.1307, 0.3081]
    epochs: 5
    batch_size: 64
    optimizer: adam
    lr: 0.001
    schedule: linear
    flip: false
    shift: 0
    min_epoch_images: 0
