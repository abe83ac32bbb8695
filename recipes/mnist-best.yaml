# The most accurate MNIST model that two CPU cores train in five minutes.
# Use it with: cp recipes/mnist-best.yaml params.yaml
seed: 0

data:
  source: datasets/mnist.yaml
  validation: 2000 # leaves more images, and more time, for training

hardware:
  device: auto
  precision: auto
  threads: auto
  processes: 1

models:
  cnn:
    kind: cnn
    layers: [24, pool, 48, 48, pool, 96, 96, pool]
    hidden: [256]
    epochs: 29
    subset: 0.2
    batch_size: 256
    optimizer: muon
    lr: 0.02
    momentum: 0.85
    weight_decay: 0.15
    label_smoothing: 0.2
    flip: false
    shift: 2
    zoom: 0.15
    erase: 0.25
    average_shifts: true
