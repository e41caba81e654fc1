"""Trains the projection on simulated views of images, without labels."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import eigh

from adrost_base.arrays import Array, Floats
from adrost_base.errors import InputError
from onboard.words.learned.augmentation import generate_scenes
from onboard.words.learned.feature_network import FeatureNetwork
from onboard.words.learned.projection import Projection

MIN_IMAGE_COUNT = 32  # their scenes must outnumber the components
_COMPONENT_COUNT = 96
_VARIANCE_FLOOR = 0.3  # times the mean variance; limits the gain of features that are rarely active
_SHRINKAGE = 0.1  # of the within-scene covariance, toward a sphere
_EQUALIZATION = 0.5  # 0 leaves each component's between-scene variance; 1 makes them all equal
_MIN_RELATIVE_RATIO = 1e-4  # collinear features give variance ratios of zero, or below it by rounding


def fit_projection(features: Floats, rng: np.random.Generator) -> Projection:
    """Run linear discriminant analysis with scenes as classes. `features` is scenes x views x features."""
    feature_count = features.shape[2]
    component_count = min(_COMPONENT_COUNT, feature_count)
    mean, variance = features.mean(axis=(0, 1), dtype=np.float64), features.var(axis=(0, 1), dtype=np.float64)
    if not variance.mean() > 0:
        raise InputError("the network's features do not vary between the training images")
    scale = np.sqrt(variance + _VARIANCE_FLOOR * variance.mean())
    scene_means = features.mean(axis=1)
    between = np.cov(scene_means, rowvar=False) / np.outer(scale, scale)
    within = np.cov((features - scene_means[:, None]).reshape(-1, feature_count), rowvar=False) / np.outer(scale, scale)
    within = (1 - _SHRINKAGE) * within + _SHRINKAGE * np.trace(within) / feature_count * np.eye(feature_count)
    ratios, directions = eigh(between, within, subset_by_index=(feature_count - component_count, feature_count - 1))
    ratios = np.maximum(ratios, _MIN_RELATIVE_RATIO * ratios.max())
    # A random rotation spreads the variance, and so the tokens, over all components.
    rotation = np.linalg.qr(rng.normal(size=(component_count, component_count))).Q
    matrix = (directions / scale[:, None] * ratios ** (-_EQUALIZATION / 2)) @ rotation
    # Only a projected vector's direction is used, so the matrix can be scaled to the range of float16.
    return Projection.from_arrays(mean, (matrix / np.abs(matrix).max()).astype(np.float16))


def train_projection(network: FeatureNetwork, images: Iterable[Array], seed: int = 0) -> Projection:
    rng = np.random.default_rng(seed)
    image_features = [
        np.array([[network.compute_features(view) for view in views] for views in generate_scenes(image, rng)])
        for image in images
    ]
    if len(image_features) < MIN_IMAGE_COUNT:
        raise InputError(f"training needs at least {MIN_IMAGE_COUNT} readable images, and got {len(image_features)}")
    return fit_projection(np.concatenate(image_features), rng)
