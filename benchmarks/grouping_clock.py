"""Time the near-duplicate search on synthetic pairs of thumbnails. Usage: IMAGE_COUNT."""

import sys
import time

import numpy as np
from PIL import Image

from thimble.data.splitting.groups import LOOSE_THRESHOLD
from thimble.data.splitting.similarity import THUMBNAIL_SIDE, find_similar_pairs

MIN_RECALL = 0.9

if __name__ == "__main__":
    rng, image_count = np.random.default_rng(0), int(sys.argv[1])
    thumbnails = np.empty((image_count, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
    for pair in thumbnails.reshape(-1, 2, THUMBNAIL_SIDE, THUMBNAIL_SIDE):
        noise = Image.fromarray(rng.integers(256, size=(14, 14), dtype="u1"))
        image = np.asarray(noise.resize((50, 50)))
        pair[:] = image[:THUMBNAIL_SIDE, :THUMBNAIL_SIDE], image[1:-1, 1:-1]
    start = time.perf_counter()
    pairs = find_similar_pairs(thumbnails, LOOSE_THRESHOLD)
    seconds = time.perf_counter() - start
    found_count = len(np.unique(pairs.first[pairs.first // 2 == pairs.second // 2] // 2))
    print(f"found {found_count:,} of {image_count // 2:,} pairs", file=sys.stderr)
    assert found_count > MIN_RECALL * image_count / 2
    print(seconds)
