# The minimum test accuracy that `thimble check` accepts, by data.source and model.
# No stage reads this file, so changing it retrains nothing.
datasets/fashion-mnist.yaml:
  mlp: 0.90
  cnn: 0.93
