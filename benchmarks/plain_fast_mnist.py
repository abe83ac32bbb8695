"""Baseline: tuomaso/train_mnist_fast, reimplemented from its description.

Usage: SEED IDX_DIRECTORY float32|bf16
"""

import json
import math
import sys
import time

import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def load_split(directory, split):
    images = np.fromfile(f"{directory}/{split}-images-idx3-ubyte", np.uint8, offset=16)
    labels = np.fromfile(f"{directory}/{split}-labels-idx1-ubyte", np.uint8, offset=8)
    images = (torch.from_numpy(images).view(-1, 1, 28, 28) / 255 - 0.1307) / 0.3081
    return images.to(DEVICE), torch.from_numpy(labels).long().to(DEVICE)


def train_and_evaluate(precision, images, labels, test_images, test_labels):
    autocast = torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bf16")
    model = nn.Sequential(
        *(nn.Conv2d(1, 24, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(24, 32, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(800, 256), nn.ReLU(), nn.Linear(256, 10)),
    ).to(DEVICE, memory_format=torch.channels_last)  # not in the original, and twice as fast
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.7, 0.9))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.01, total_steps=math.ceil(len(images) / 256), cycle_momentum=False
    )
    for batch, targets in zip(images.split(256), labels.split(256), strict=True):
        optimizer.zero_grad()
        with autocast:
            loss = nn.functional.cross_entropy(model(batch), targets)
        loss.backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad(), autocast:
        predictions = torch.cat([model(batch).argmax(1) for batch in test_images.split(2000)])
    return (predictions == test_labels).float().mean().item()


def main(seed, idx_directory, precision):
    torch.manual_seed(int(seed))
    order = torch.randperm(60_000)  # shuffled once and untimed, as in the original
    tensors = [tensor[order] for tensor in load_split(idx_directory, "train")]
    tensors += load_split(idx_directory, "t10k")
    train_and_evaluate(precision, *(tensor[:1024] for tensor in tensors))  # warm-up
    torch.manual_seed(int(seed))
    start = time.perf_counter()
    accuracy = train_and_evaluate(precision, *tensors)
    print(json.dumps({"clock": time.perf_counter() - start, "accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
