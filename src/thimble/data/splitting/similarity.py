"""Near-duplicate detection from pixels, without a model.

Two photos of the same object have correlated high-frequency detail, regardless of illumination,
after a small translation. A pair is a near-duplicate if its correlation is well above each image's
baseline: its mean correlation with neighbors that are only similar.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thimble.core.memmap import allocate_array
from thimble.data.splitting.neighbors import Indices, find_nearest_neighbors

THUMBNAIL_SIDE = 48  # of the grayscale thumbnails, in pixels
SHIFTS = np.arange(-3.2, 3.3, 0.8)  # translations searched on each axis, in thumbnail pixels
MAX_FREQUENCY = 18  # in cycles per side; higher frequencies are mostly noise
CANDIDATE_COUNT, BASELINE_RANKS = 40, slice(10, 30)  # ranks among an image's candidates

Floats = NDArray[np.float32]


class SimilarPairs(NamedTuple):
    """Pairs of image indices. A score is 0 at the baseline and 1 for an exact duplicate."""

    first: Indices
    second: Indices
    score: Floats


def find_similar_pairs(thumbnails: NDArray[np.uint8], min_score: float) -> SimilarPairs:
    """Return the pairs that score at least `min_score`, in descending order of score.

    `thumbnails` has shape (count, THUMBNAIL_SIDE, THUMBNAIL_SIDE).
    """
    descriptors, spectra = _extract_features(thumbnails)
    candidates = find_nearest_neighbors(descriptors, min(CANDIDATE_COUNT, len(thumbnails) - 1))
    cosines = _compute_aligned_cosines(spectra, candidates)

    ranked = -np.sort(-cosines, axis=1)
    baseline = (ranked[:, BASELINE_RANKS] if ranked.shape[1] > 20 else ranked[:, -1:]).mean(axis=1)
    # Capped, since in a long burst of photos the baseline neighbors are near-duplicates too.
    baseline = np.maximum(baseline[:, None], baseline[candidates]).clip(max=0.7)
    scores = (cosines - baseline) / (1 - baseline)
    rows, columns = np.nonzero(scores >= min_score)
    order = np.argsort(-scores[rows, columns], kind="stable")
    return SimilarPairs(rows[order], candidates[rows, columns][order], scores[rows, columns][order])


def _extract_features(thumbnails: NDArray[np.uint8]) -> tuple[Floats, NDArray[np.complex64]]:
    """Return coarse descriptors, which are robust to shifts, and spectra of the fine detail."""
    frequency_mask = _build_shift_basis()[0]
    descriptors = allocate_array((len(thumbnails), (THUMBNAIL_SIDE // 3) ** 2), np.float32)
    spectra = allocate_array((len(thumbnails), int(frequency_mask.sum())), np.complex64)
    taper = np.minimum(
        1,
        np.minimum(np.arange(THUMBNAIL_SIDE), np.arange(THUMBNAIL_SIDE)[::-1]) / 3,
        dtype=np.float32,
    )
    for start in range(0, len(thumbnails), 256):
        span = slice(start, start + 256)
        gray = thumbnails[span].astype(np.float32)
        descriptors[span] = _normalize_local_contrast(_apply_gaussian_blur(gray, 2), 6)[
            :, 1::3, 1::3
        ].reshape(len(gray), -1)
        spectra[span] = np.fft.rfft2(_normalize_local_contrast(gray, 2) * taper * taper[:, None])[
            :, frequency_mask
        ]
    for features in (descriptors, spectra.view(np.float32)):
        # Centering removes what all images have in common, such as a fixed background.
        features -= features.mean(axis=0, dtype=np.float64).astype(np.float32)
        features /= np.sqrt(np.einsum("ij,ij->i", features, features))[:, None] + 1e-3
    return descriptors, spectra


def _normalize_local_contrast(images: Floats, sigma: float) -> Floats:
    high_pass = images - _apply_gaussian_blur(images, sigma)
    return np.asarray(
        high_pass / (np.sqrt(_apply_gaussian_blur(high_pass * high_pass, 2 * sigma)) + 1)
    )


def _apply_gaussian_blur(images: Floats, sigma: float) -> Floats:
    distances = np.arange(THUMBNAIL_SIDE) - np.arange(THUMBNAIL_SIDE)[:, None]
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (abs(distances) <= 4 * sigma)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.asarray(weights @ images @ weights.T)


def _build_shift_basis() -> tuple[NDArray[np.bool_], Floats]:
    """Return the low-pass mask, and the matrix from a cross-spectrum to the cosine per shift."""
    frequency_y, frequency_x = np.meshgrid(
        np.fft.fftfreq(THUMBNAIL_SIDE), np.fft.rfftfreq(THUMBNAIL_SIDE), indexing="ij"
    )
    mask = np.hypot(frequency_y, frequency_x) * THUMBNAIL_SIDE <= MAX_FREQUENCY
    dy, dx = (shifts.ravel() for shifts in np.meshgrid(SHIFTS, SHIFTS))
    angles = 2 * np.pi * (np.outer(frequency_y[mask], dy) + np.outer(frequency_x[mask], dx))
    basis = np.stack([np.cos(angles), np.sin(angles)], axis=1)  # for real and imaginary parts
    return mask, basis.reshape(-1, len(dy)).astype(np.float32)


def _compute_aligned_cosines(spectra: NDArray[np.complex64], candidates: Indices) -> Floats:
    basis = _build_shift_basis()[1]
    cosines = np.empty(candidates.shape, np.float32)
    for start in range(0, len(spectra), 16):
        span = slice(start, start + 16)
        cross_spectra = spectra[candidates[span]]
        cross_spectra *= spectra[span, None].conj()
        cosines_by_shift = cross_spectra.view(np.float32).reshape(-1, len(basis)) @ basis
        cosines[span] = cosines_by_shift.max(axis=1).reshape(cross_spectra.shape[:2])
    return cosines
