"""Segmenting a photo's foreground and normalizing it to MNIST or Fashion-MNIST conventions.

Both public functions take a grayscale image and an output `size` of (width, height). They return a
light foreground on black, or an all-black image if no foreground is detected.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_WORKING_SIDE = 320  # large enough to resolve a pen stroke in a photo of a whole page corner
MNIST_STROKE_FRACTION = 0.115  # typical stroke width / the digit's longer side

FloatImage = NDArray[np.float32]  # (height, width)
Mask = NDArray[np.bool_]


def frame_product(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Subtract and crop the background, then scale the foreground to fit `size` and center it."""
    gray = _downscale_to_working_size(image)
    border = _get_border_pixels(gray)
    corners = gray[[0, 0, -1, -1], [0, -1, 0, -1]]
    background = float(np.median(corners))
    foreground = (background - gray if background >= 96 else gray - background).clip(0)
    noise = float(np.median(np.abs(border - background)))
    mask = foreground > max(12, min(4 * noise, 24), 0.1 * foreground.max())
    if mask.sum() < 4:
        return Image.new("L", size)
    foreground[foreground <= min(2 + 3 * noise, 12)] = 0
    return _paste_centered(
        _resize_to_fit(foreground[_find_bounding_box(mask)], size, 1.0), size, use_centroid=False
    )


def frame_ink(image: Image.Image, size: tuple[int, int], box_fraction: float) -> Image.Image:
    """Segment handwriting, dilate thin strokes to MNIST's stroke width, and center the result.

    The bounding box spans `box_fraction` of `size`. If that is below 1, the centroid is centered,
    as in MNIST.
    """
    from scipy import ndimage  # imported lazily: it is slow, and only the ink styles require it

    ink = _estimate_ink_intensity(_downscale_to_working_size(image))
    if ink is None or not (mask := _segment_handwriting(ink)).any():
        return Image.new("L", size)
    ink = np.where(ndimage.binary_dilation(mask, iterations=2), ink, 0)[_find_bounding_box(mask, 2)]
    # Saturate at the typical stroke intensity, so that pencil and marker give the same input.
    ink = (ink / np.percentile(ink[ink > 0.4], 60) * 1.15 - 0.15).clip(0, 1)
    ink = ink[_find_bounding_box(ink > 0.25)]

    binary = np.pad(ink > 0.5, 1)
    perimeter = np.hypot(*np.gradient(ndimage.gaussian_filter(binary.astype(float), 0.7))).sum()
    stroke_width = 2 * binary.sum() / max(perimeter, 1)  # a long stroke's length is perimeter / 2
    target_width = MNIST_STROKE_FRACTION * max(ink.shape)
    if stroke_width < 0.7 * target_width and (radius := round((target_width - stroke_width) / 2)):
        distance = ndimage.distance_transform_edt(~np.pad(ink > 0.4, radius))
        ink = (radius + 1 - distance).clip(0, 1)
    return _paste_centered(
        _resize_to_fit(ink, size, box_fraction), size, use_centroid=box_fraction < 1
    )


def _estimate_ink_intensity(gray: FloatImage) -> FloatImage | None:
    """Return 0 on paper under any illumination and about 1 on ink, or None for a blank page."""
    from scipy import ndimage

    gray = ndimage.gaussian_filter(gray, max(gray.shape) / MAX_WORKING_SIDE * 0.8)
    if _is_light_on_dark(gray):
        gray = 255 - gray
    # A wide window also detects the tip of a shadow, so use the narrowest that detects the stroke.
    ink = _compute_black_tophat(gray, 0.4)
    core = ink >= 0.8 * np.percentile(ink, 99.95)
    responses = (_compute_black_tophat(gray, fraction) for fraction in (0.06, 0.15))
    ink = next(
        (response for response in responses if np.mean(response[core] > 0.6 * ink[core]) > 0.98),
        ink,
    )

    noise_floor, paper_level, peak = np.percentile(ink, [5, 30, 99.95])
    if peak - paper_level < max(0.08, 5.5 * (paper_level - noise_floor)):
        return None
    return np.asarray(((ink - paper_level) / (peak - paper_level)).clip(0, 1), np.float32)


def _compute_black_tophat(gray: FloatImage, window_fraction: float) -> FloatImage:
    """Return the relative darkness of features narrower than `window_fraction` of the image."""
    from scipy import ndimage

    size = max(3, round(max(gray.shape) * window_fraction))
    # Morphological closing removes those features, and leaves the paper with its shadows.
    background = ndimage.grey_closing(np.pad(gray, size, mode="edge"), size)[size:-size, size:-size]
    return np.asarray((background - gray) / np.maximum(background, 32))


def _is_light_on_dark(gray: FloatImage) -> bool:
    from scipy import ndimage

    thumbnail = np.asarray(Image.fromarray(gray).resize((32, 32), Image.Resampling.BOX))
    smoothed = Image.fromarray(ndimage.median_filter(thumbnail, 13, mode="nearest"))
    background = np.asarray(smoothed.resize(gray.shape[::-1], Image.Resampling.BILINEAR))
    # Weight the center most, since the corners of a page also contrast with the surface under it.
    window = np.outer(np.hanning(gray.shape[0]), np.hanning(gray.shape[1]))
    # Ink skews the residuals in one direction, whereas noise and shadows are symmetric.
    cubed_residuals = (gray - background) * (gray - background) ** 2 * window
    has_light_background = max(np.median(thumbnail), np.median(_get_border_pixels(thumbnail))) > 110
    min_ratio = 10 if has_light_background else 1  # light ink on a light background is rare
    return bool(cubed_residuals.clip(min=0).sum() > min_ratio * -cubed_residuals.clip(max=0).sum())


def _segment_handwriting(ink: FloatImage) -> Mask:
    """Select the main connected component and nearby ones, not ruled lines, noise or page edges."""
    from scipy import ndimage

    # A ruled line spans the image, so it raises even a low percentile of its row or column.
    for axis in (0, 1):
        ruled_lines = np.percentile(ink, 15, axis=axis, keepdims=True)
        ink = np.where(ink > 0.75, ink, ink - ruled_lines)
    components, component_count = ndimage.label(ink > 0.42, np.ones((3, 3)))
    component_ids = np.arange(1, component_count + 1)
    weights = ndimage.sum_labels(ink**2, components, component_ids)
    # On a blank page the ruled lines are the darkest features, so they were not subtracted above.
    boxes = ndimage.find_objects(components)
    is_line = np.array(
        [columns.stop - columns.start > 5 * (rows.stop - rows.start) for rows, columns in boxes],
        bool,
    )
    if component_count == 0 or (
        is_line.sum() >= 3 and weights[is_line].sum() > 0.9 * weights.sum()
    ):
        return np.zeros(ink.shape, bool)
    border_counts = np.bincount(_get_border_pixels(components), minlength=component_count + 1)[1:]
    main_id = component_ids[np.argmax(weights / (1 + border_counts))]
    distance = ndimage.distance_transform_edt(components != main_id)
    max_distance = 0.5 * max(ink[_find_bounding_box(components == main_id)].shape)
    is_near = ndimage.minimum(distance, components, component_ids) <= max_distance
    is_selected = (
        is_near
        & (weights >= 0.03 * weights[main_id - 1])
        & (border_counts <= border_counts[main_id - 1] + 4)
    )
    return np.isin(components, component_ids[is_selected])


def _downscale_to_working_size(image: Image.Image) -> FloatImage:
    scale = MAX_WORKING_SIDE / max(image.size)
    if scale < 1:
        size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
        image = image.resize(size, Image.Resampling.BOX)
    return np.asarray(image, np.float32)


def _get_border_pixels[T: np.generic](pixels: NDArray[T]) -> NDArray[T]:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _find_bounding_box(mask: Mask, margin: int = 0) -> tuple[slice, ...]:
    spans = [np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0)]
    return tuple(slice(max(0, span[0] - margin), span[-1] + 1 + margin) for span in spans)


def _resize_to_fit(
    foreground: FloatImage, size: tuple[int, int], box_fraction: float
) -> FloatImage:
    """Resize to fit `box_fraction * size` at the same aspect ratio, and scale the peak to 255."""
    height, width = foreground.shape
    scale = box_fraction * min(size[0] / width, size[1] / height)
    target_size = (max(1, round(width * scale)), max(1, round(height * scale)))
    resized = Image.fromarray(foreground.astype(np.float32)).resize(
        target_size, Image.Resampling.LANCZOS
    )
    pixels = np.asarray(resized).clip(0, foreground.max())
    return np.asarray(pixels * (255 / pixels.max()), np.float32)


def _paste_centered(
    foreground: FloatImage, size: tuple[int, int], use_centroid: bool
) -> Image.Image:
    offsets = []
    for axis, side in enumerate(size):
        profile = foreground.sum(axis=axis)
        centroid = np.average(np.arange(len(profile)), weights=profile)
        padding = side - len(profile)
        offsets.append(
            min(max(round(side / 2 - centroid), 0), padding) if use_centroid else (padding + 1) // 2
        )
    canvas = Image.new("L", size)
    canvas.paste(Image.fromarray(np.rint(foreground).astype(np.uint8)), (offsets[0], offsets[1]))
    return canvas
