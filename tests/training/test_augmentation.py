"""The output of each augmentation for fixed random values."""

import torch

from thimble.training.augmentation import Augmentation

IMAGE = (torch.arange(81).view(9, 9, 1) + 60).byte()  # its mean is 100


def augment_image(is_flipped=False, random_values=(), **settings):
    """Return IMAGE augmented, with the `random_values` given by augmentation name, or else 0.5."""
    value_counts = {"shift": 2, "zoom": 2, "light": 2, "erase": 5}
    values = [
        value
        for name, count in value_counts.items()
        for value in dict(random_values).get(name, [0.5] * count)
    ]
    images = torch.stack([torch.zeros_like(IMAGE), IMAGE])
    augmented = Augmentation(**settings).augment_batch(
        images, torch.tensor([1]), torch.tensor([is_flipped]), torch.tensor([values])
    )
    assert torch.equal(images[1], IMAGE)
    return augmented[0]


def test_flip_mirrors_only_selected_images_when_enabled():
    assert torch.equal(augment_image(True, flip=True), IMAGE.flip(1))
    assert torch.equal(augment_image(False, flip=True), IMAGE)
    assert torch.equal(augment_image(True), IMAGE)


def test_shift_replicates_edge_pixels():
    expected = IMAGE[[2, 3, 4, 5, 6, 7, 8, 8, 8]][:, [0, 0, 0, 1, 2, 3, 4, 5, 6]]
    assert torch.equal(augment_image(shift=2, random_values={"shift": [0.99, 0]}), expected)


def test_zoom_is_centered():
    expected = IMAGE[[2, 2, 3, 3, 4, 5, 5, 6, 6]][:, [0, 0, 1, 3, 4, 5, 7, 8, 8]]
    assert torch.equal(augment_image(zoom=0.4, random_values={"zoom": [0, 1]}), expected)


def test_light_scales_brightness_and_contrast():
    expected = (150 + 0.5 * (IMAGE.float() - 100)).byte()
    assert torch.equal(augment_image(light=0.5, random_values={"light": [1, 0]}), expected)


def test_erase_fills_one_rectangle_of_selected_images():
    expected = IMAGE.clone()
    expected[4:6, :3] = 128
    assert torch.equal(
        augment_image(erase=0.5, random_values={"erase": [0.4, 0.5, 0, 0, 1]}), expected
    )
    assert torch.equal(
        augment_image(erase=0.5, random_values={"erase": [0.6, 0.5, 0, 0, 1]}), IMAGE
    )
