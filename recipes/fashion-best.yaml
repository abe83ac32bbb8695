# The most accurate Fashion-MNIST model that two CPU cores train in about 15 minutes.
# Use it with: cp recipes/fashion-best.yaml params.yaml
seed: 0

data:
  source: datasets/fashion-mnist.yaml
  validation: 2000 # leaves more images, and more time, for training

hardware:
  device: auto
  precision: auto
  threads: auto
  processes: 1

models:
  cnn:
    kind: cnn
    layers: [32, pool, 64, 64, pool, 128, 128, pool]
    hidden: [256]
    activation: gelu
    gamma: 0.5
    epochs: 37
    subset: 0.3
    batch_size: 256
    optimizer: muon
    lr: 0.02
    momentum: 0.85
    weight_decay: 0.2
    label_smoothing: 0.2
    flip: auto
    shift: 1
    erase: 0.5
    average_shifts: true
