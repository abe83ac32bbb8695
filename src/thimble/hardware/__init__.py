"""Device, precision, threads and distributed training."""
