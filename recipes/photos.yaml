# Your own photos: a linear probe on the cached features of a pretrained ConvNeXt. Set data.source.
# Use it with: cp recipes/photos.yaml params.yaml
seed: 0

data:
  source: data/photos # one subdirectory per class
  validation: auto
  size: 224
  color: rgb
  mirror: false # true adds horizontal flips, and doubles the time

hardware:
  device: auto
  precision: auto
  threads: auto
  processes: 1

models:
  photos:
    kind: timm
    name: convnext_tiny.fb_in22k
    unfreeze: 0
    dropout: 0.0
    epochs: 4
    batch_size: 128
    optimizer: adamw
    lr: 0.0005
    label_smoothing: 0.3
