"""Baseline: the four tutorials, with their usual DataLoader or with in-memory tensors.

Usage: NAME dataloader|tensors SEED IDX_DIRECTORY
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

# hidden widths, dropout, normalization, optimizer, learning rate, epochs, shuffle
TUTORIALS = {
    "mnist-adam": ([128, 64], 0, (0.1307, 0.3081), "adam", 0.001, 5, True),
    "fashion-sgd": ([512, 256], 0, None, "sgd", 0.01, 10, True),
    "fashion-quickstart": ([512, 512], 0, None, "sgd", 0.001, 5, False),
    "fashion-dropout": ([256, 128, 64], 0.2, (0.5, 0.5), "adam", 0.003, 15, True),
}


def create_data_loader(dataset, shuffle=False):
    return DataLoader(dataset, batch_size=64, shuffle=shuffle)


def iterate_tensor_batches(dataset, shuffle=False):
    order = torch.randperm(len(dataset)) if shuffle else torch.arange(len(dataset))
    return (dataset[indices] for indices in order.split(64))


def train_and_evaluate(name, create_batches, train_set, test_set):
    widths, dropout, _, optimizer_name, lr, epochs, shuffle = TUTORIALS[name]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [nn.Flatten()]
    for in_features, out_features in zip([784, *widths], widths, strict=False):
        layers += [nn.Linear(in_features, out_features), nn.ReLU()]
        layers += [nn.Dropout(dropout)] if dropout else []
    model = nn.Sequential(*layers, nn.Linear(widths[-1], 10)).to(device)
    if optimizer_name == "adam":
        optimizer = torch.optim.Adam(model.parameters(), lr)
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9)

    for _ in range(epochs):
        model.train()
        for images, labels in create_batches(train_set, shuffle):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
            optimizer.step()
        model.eval()
        correct_count = 0
        with torch.no_grad():
            for images, labels in create_batches(test_set):
                predictions = model(images.to(device)).argmax(1).cpu()
                correct_count += (predictions == labels).sum().item()
    return correct_count / len(test_set)


def main(name, loader_name, seed, idx_directory):
    normalization = TUTORIALS[name][2]
    normalize = [transforms.Normalize(*normalization)] if normalization else []
    transform = transforms.Compose([transforms.ToTensor(), *normalize])
    with tempfile.TemporaryDirectory() as root:  # Fashion-MNIST has the same file format as MNIST
        Path(root, "MNIST").mkdir()
        Path(root, "MNIST/raw").symlink_to(Path(idx_directory).resolve())
        splits = [datasets.MNIST(root, is_train, transform) for is_train in (True, False)]

    warmup_splits = (Subset(split, range(64)) for split in splits)
    train_and_evaluate(name, create_data_loader, *warmup_splits)
    create_batches = create_data_loader
    if loader_name == "tensors":
        mean, std = normalization or (0, 1)
        splits = [TensorDataset((split.data / 255 - mean) / std, split.targets) for split in splits]
        create_batches = iterate_tensor_batches
    torch.manual_seed(int(seed))
    start = time.perf_counter()
    accuracy = train_and_evaluate(name, create_batches, *splits)
    print(json.dumps({"clock": time.perf_counter() - start, "accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
