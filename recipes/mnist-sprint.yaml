# MNIST to 99% as fast as possible.
# Use it with: cp recipes/mnist-sprint.yaml params.yaml
seed: 0

data:
  source: datasets/mnist.yaml
  validation: 1000

hardware:
  device: auto
  precision: auto
  threads: auto
  processes: 1

models:
  cnn:
    kind: cnn
    layers: [16, pool, 48, pool]
    first_kernel: 6
    first_stride: 2
    pad_first: false
    hidden: [128]
    epochs: 0.58
    batch_size: 384
    optimizer: muon
    lr: 0.1
    momentum: 0.8
    weight_decay: 0.1
    label_smoothing: 0.25
    flip: false
    shift: 0
