# Your own photos: `photos` with DINOv2 features added, five times as slow. Set data.source.
# Use it with: cp recipes/photos-best.yaml params.yaml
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
    join: [vit_base_patch14_reg4_dinov2.lvd142m]
    unfreeze: 0
    dropout: 0.0
    epochs: 4
    batch_size: 128
    optimizer: adamw
    lr: 0.0003
    label_smoothing: 0.3
