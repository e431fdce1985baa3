"""A place on a plane for each vector, with like beside like."""

import numpy as np
from threadpoolctl import threadpool_limits

# t-SNE places this many. Each further vector stands among its nearest of them.
LANDMARKS = 2000
_FEWEST_FOR_TSNE = 10
_WIDTH = 50


def laid_out(vectors: np.ndarray) -> np.ndarray:
    """Rows of x and y, from 0 to 1."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    vectors = vectors.astype(np.float32)
    if not np.ptp(vectors, axis=0).any():
        return np.full((len(vectors), 2), 0.5)
    chosen = np.random.default_rng(0).permutation(len(vectors))[:LANDMARKS]
    width = min(_WIDTH, len(chosen), vectors.shape[1])
    reduced = PCA(width, random_state=0).fit(vectors[chosen]).transform(vectors)
    reduced = np.pad(reduced, ((0, 0), (0, max(0, 2 - width))))
    if len(vectors) < _FEWEST_FOR_TSNE:
        places = reduced[:, :2]
    else:
        tsne = TSNE(perplexity=min(30, len(chosen) / 4), max_iter=500, random_state=0)
        # On a busy machine, its threads spend their time waiting for each other.
        with threadpool_limits(1, "openmp"):
            landmarks = tsne.fit_transform(reduced[chosen])
        nearest = KNeighborsRegressor(3, weights="distance").fit(reduced[chosen], landmarks)
        places = nearest.predict(reduced)
        places[chosen] = landmarks
    centred = places - (places.min(axis=0) + places.max(axis=0)) / 2
    return 0.5 + centred / np.ptp(places, axis=0).max()
