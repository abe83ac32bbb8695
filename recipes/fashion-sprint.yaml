# Fashion-MNIST to 88% as fast as possible.
# Use it with: cp recipes/fashion-sprint.yaml params.yaml
seed: 0

data:
  source: datasets/fashion-mnist.yaml
  validation: 1000

hardware:
  device: auto
  precision: auto
  threads: auto
  processes: 1

models:
  cnn:
    kind: cnn
    layers: [16, pool, 32, pool]
    first_kernel: 4
    first_stride: 2
    hidden: [64]
    gamma: 0.5
    epochs: 0.7
    batch_size: 192
    optimizer: muon
    lr: 0.04
    momentum: 0.8
    weight_decay: 0.0
    label_smoothing: 0.1
    flip: false
    shift: 0
