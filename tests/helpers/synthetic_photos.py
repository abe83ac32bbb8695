"""Synthetic photos, generated from dataset images, that simulate real inference inputs."""

import numpy as np
from PIL import Image


def simulate_phone_photo(image, rng):
    """Return `image` upscaled, off-center and dark on gray, with shadow, noise and random lines."""
    width, height = rng.integers(360, 640, size=2)
    side = int(min(width, height) * rng.uniform(0.35, 0.9))
    page = Image.new("L", (width, height))
    digit = Image.fromarray(image[..., 0]).resize((side, side), Image.Resampling.BICUBIC)
    page.paste(digit, (int(rng.integers(width - side)), int(rng.integers(height - side))))
    intensity = rng.uniform(150, 230) * (1 - np.asarray(page) / 255 * rng.uniform(0.55, 0.9))

    y_coordinates, x_coordinates = np.mgrid[0:height, 0:width] / max(width, height)
    if rng.random() < 0.3:
        intensity *= np.where(
            (y_coordinates + rng.uniform(-0.03, 0.03) * x_coordinates) % 0.16 < 0.005, 0.85, 1
        )
    projection = np.cos(angle := rng.uniform(0, 2 * np.pi)) * (x_coordinates - 0.5) + np.sin(
        angle
    ) * (y_coordinates - 0.5)
    shadow = np.tanh((projection - rng.uniform(-0.3, 0.3)) / rng.uniform(0.04, 0.4))
    intensity *= 1 - rng.uniform(0.1, 0.4) * (1 + shadow) / 2
    intensity += rng.normal(0, rng.uniform(2, 8), intensity.shape)
    return Image.fromarray((intensity[..., None] * [1, 0.97, 0.92]).clip(0, 255).astype(np.uint8))


def simulate_product_photo(image, rng):
    """Return `image` upscaled and dark on a near-white background, with random margins."""
    side, background = int(rng.integers(200, 500)), int(rng.integers(240, 256))
    product = Image.fromarray(image[..., 0]).resize((side, side), Image.Resampling.BICUBIC)
    margins = rng.integers(10, 120, size=(2, 2))
    pixels = background * (1 - np.pad(np.asarray(product), margins) / 255)
    return Image.fromarray(pixels.round().astype(np.uint8)).convert("RGB")
