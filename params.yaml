# Change one thing and run `dvc repro`.
seed: 0

data:
  source: datasets/fashion-mnist.yaml # or another manifest, or your own directory, CSV or NPZ
  validation: auto # a tenth of train, at most 5,000 images
  split_seed: 0
  size: auto
  color: auto
  mirror: auto # true if a horizontal flip preserves the class; a manifest sets it

hardware:
  device: auto # cuda, mps or cpu
  precision: auto # bf16 where the hardware has it
  threads: auto
  processes: 1

models:
  mlp:
    kind: mlp
    hidden: [256, 256]
    activation: gelu # or relu
    batch_norm: true
    dropout: 0.0
    gamma: 0.5 # the square root of each pixel, which brings out faint edges
    epochs: 6
    batch_size: 1024
    optimizer: muon # or adamw, adam, sgd
    lr: 0.05
    momentum: 0.85
    weight_decay: 0.15
    schedule: linear
    label_smoothing: 0.2 # the same for both models, so that their loss curves compare
    shuffle: true
    flip: auto # auto follows data.mirror
    shift: 0

  cnn:
    kind: cnn
    layers: [16, pool, 48, pool]
    hidden: [160]
    activation: relu
    batch_norm: true
    dropout: 0.0
    gamma: 0.5
    epochs: 7
    subset: 0.33 # hard-example mining: the fraction of images in each later epoch
    batch_size: 256
    optimizer: muon
    lr: 0.03
    momentum: 0.85
    weight_decay: 0.2
    schedule: linear
    label_smoothing: 0.2
    shuffle: true
    flip: auto
    shift: auto
    zoom: auto
    light: auto
    erase: auto
