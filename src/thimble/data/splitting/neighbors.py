"""Approximate nearest-neighbor search by cosine similarity, in roughly linear time.

This is an inverted file (IVF) index: vectors are clustered by k-means, and each query probes only
the nearest clusters.
"""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]  # (count, dimensions), L2-normalized
Indices = NDArray[np.int64]

CLUSTER_SIZE, PROBE_COUNT = 500, 16  # the search is exact up to 500 * 16 = 8,000 vectors


def find_nearest_neighbors(vectors: Vectors, neighbor_count: int) -> Indices:
    """Return neighbor indices of shape (len(vectors), neighbor_count), unordered, without self."""
    best_cosines = np.full((len(vectors), neighbor_count), -np.inf, np.float32)
    neighbors = np.repeat(np.arange(len(vectors))[:, None], neighbor_count, axis=1)
    for members, queries in _build_clusters(vectors):
        member_vectors = vectors[members].T
        for rows in np.array_split(queries, 1 + len(queries) * len(members) // 2**22):
            cosines = vectors[rows] @ member_vectors
            cosines[rows[:, None] == members] = -np.inf
            cosines = np.hstack([best_cosines[rows], cosines])
            top = np.argpartition(cosines, -neighbor_count, axis=1)[:, -neighbor_count:]
            best_cosines[rows] = np.take_along_axis(cosines, top, axis=1)
            previous = np.take_along_axis(neighbors[rows], top.clip(max=neighbor_count - 1), axis=1)
            neighbors[rows] = np.where(
                top < neighbor_count, previous, members[(top - neighbor_count).clip(0)]
            )
    return neighbors


def _build_clusters(vectors: Vectors) -> list[tuple[Indices, Indices]]:
    """Return, for each k-means cluster, its members and the query vectors that probe it."""
    indices = np.arange(len(vectors))
    if len(vectors) <= CLUSTER_SIZE * PROBE_COUNT:
        return [(indices, indices)]
    centroids, sample = vectors[::CLUSTER_SIZE].copy(), vectors[:: CLUSTER_SIZE // 100]
    for _ in range(6):
        assignments = _find_nearest_centroids(sample, centroids, 1)[:, 0]
        for cluster in np.unique(assignments):
            total = sample[assignments == cluster].sum(axis=0)
            centroids[cluster] = total / max(np.linalg.norm(total), 1e-6)
    probes = _find_nearest_centroids(vectors, centroids, PROBE_COUNT)
    clusters = [
        (indices[probes[:, 0] == cluster], np.nonzero(probes == cluster)[0])
        for cluster in range(len(centroids))
    ]
    return [(members, queries) for members, queries in clusters if len(members)]


def _find_nearest_centroids(vectors: Vectors, centroids: Vectors, count: int) -> Indices:
    chunks = np.array_split(vectors, 1 + len(vectors) // 4096)
    return np.vstack(
        [np.argsort(-(chunk @ centroids.T), axis=1)[:, :count].copy() for chunk in chunks]
    )
