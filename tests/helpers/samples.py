"""Small synthetic data sets, in each supported source format."""

import hashlib
import struct

import numpy as np
from PIL import Image

from thimble import load_dataset

SPECIAL_CLASS_NAMES = ["$5-$10", "<b>bold", "=1+1", "café au lait", "<!--", "accuracy"]


def create_bar_images(count=60, classes=3, side=8, channels=1, seed=0):
    """Return uint8 images of shape (count, side, side, channels), and their labels.

    Each image is noise with black corners and one bright row, whose index encodes the class.
    """
    labels = np.arange(count) % classes
    images = np.random.default_rng(seed).integers(90, size=(count, side, side, channels))
    images[np.arange(count), 1 + labels % (side - 2)] = 255
    images[:, [0, -1], :2] = images[:, [0, -1], -2:] = 0
    return images.astype(np.uint8), labels


def write_class_directories(directory, images, labels, suffix=".png"):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (directory / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(directory / str(label) / f"{index}{suffix}")
    return directory


def encode_idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(directory, images, labels, split="train"):
    directory.mkdir(exist_ok=True)
    (directory / f"{split}-images-idx3-ubyte").write_bytes(encode_idx(images[..., 0]))
    (directory / f"{split}-labels-idx1-ubyte").write_bytes(encode_idx(labels))
    return directory


def create_table_rows(images, labels):
    """Return a header and one row per image, with the label in the first column."""
    header = ["label", *(f"pixel{index}" for index in range(images[0].size))]
    return [header, *([label, *image.ravel()] for image, label in zip(images, labels, strict=True))]


def format_csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def load_sample_rows(source, **settings):
    """Return the rows of samples.csv by path, and the names of the skipped files."""
    dataset = load_dataset(source, **settings)
    rows = {row["path"]: row for row in dataset.index.rows}
    return rows, [name for names in dataset.skipped.values() for name in names]


def compute_split_fingerprints(source, **settings):
    return {
        name: split.compute_fingerprint()
        for name, split in load_dataset(source, **settings).splits.items()
    }


def generate_photos(count, classes=3, size=(120, 90), seed=0):
    """Yield (PIL image, label) pairs. Each image has a unique texture and its class's tint."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        layers = (rng.integers(90, size=(side, side, 3), dtype=np.uint8) for side in (6, 24))
        pixels = sum(
            np.asarray(Image.fromarray(layer).resize(size)).clip(0, 90) for layer in layers
        )
        pixels[..., index % classes] += 70
        yield Image.fromarray(pixels), "abc"[index % classes]


def write_photos(directory, count, name="{}.jpg", **options):
    for index, (photo, label) in enumerate(generate_photos(count, **options)):
        (directory / label).mkdir(parents=True, exist_ok=True)
        photo.save(directory / label / name.format(index))
    return directory


def create_tiny_backbone(directory, name="test_convnext"):
    """Save random weights for one of timm's test networks, and return its model params."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    path = directory / f"{name}.safetensors"
    save_file(timm.create_model(name).state_dict(), path)
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    weight_params = {"name": name, "weights": str(path), "weights_sha256": sha256}
    training_params = {"epochs": 4, "batch_size": 32, "lr": 0.003, "min_epoch_images": 300}
    return {"kind": "timm", **weight_params, **training_params}
