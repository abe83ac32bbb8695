# A Fashion-MNIST tutorial with dropout. It is published as "close to 99%" and reaches about 86%.
# Use it with: cp recipes/fashion-dropout.yaml params.yaml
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
    hidden: [256, 128, 64]
    batch_norm: false
    dropout: 0.2
    zero_head: false
    normalize: [0.5, 0.5]
    epochs: 15
    batch_size: 64
    optimizer: adam
    lr: 0.003
    schedule: constant
    warmup: 0
    shuffle: true
    flip: false
    shift: 0
    min_epoch_images: 0
