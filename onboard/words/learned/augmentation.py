"""Simulates several views of the same seabed from one image."""

from collections.abc import Iterator

import cv2
import numpy as np

from adrost_base.arrays import Array

_ZOOMS = (1.2, 1.6, 2.2, 3.0)  # one scene for each, since missions run at other altitudes than the training set
_VIEWS_PER_SCENE = 6
_VIEW_SIDE_PX = 192
_ATTENUATION_BGR = np.array([0, 0.2, 1])  # water absorbs red first


def _sample_geometry(image: Array, centre_yx: Array, side_px: float, rng: np.random.Generator) -> Array:
    """Return a square crop near `centre_yx`, with a random scale, right-angle rotation and reflection."""
    side = int(np.clip(side_px * rng.lognormal(0, 0.2), 1, min(image.shape[:2])))
    corner = centre_yx + rng.normal(0, 0.1 * side, 2) - side / 2
    top, left = np.clip(corner, 0, np.subtract(image.shape[:2], side)).astype(int)
    interpolation = cv2.INTER_AREA if side > _VIEW_SIDE_PX else cv2.INTER_CUBIC
    crop = cv2.resize(image[top : top + side, left : left + side], (_VIEW_SIDE_PX,) * 2, interpolation=interpolation)
    return np.rot90(crop, int(rng.integers(4)))[:: rng.choice((-1, 1))]


def _sample_photometry(crop: Array, rng: np.random.Generator) -> Array:
    """Apply a random defocus, range attenuation, white balance, haze, lamp fall-off, exposure and sensor noise."""
    view: Array = np.ascontiguousarray(crop, np.float32)
    if rng.random() < 0.5:
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.3, 1.0))
    view *= np.exp(rng.normal(0, 0.3) * _ATTENUATION_BGR + rng.normal(0, 0.05, 3)).astype(np.float32)
    haze_fraction = rng.uniform(0, 0.4)
    view = (1 - haze_fraction) * view + haze_fraction * np.array(cv2.mean(view)[:3], np.float32)
    dy, dx = (np.linspace(-1, 1, _VIEW_SIDE_PX) - rng.normal(0, 0.3, (2, 1))).astype(np.float32)
    view *= rng.lognormal(0, 0.3) * np.exp(-rng.uniform(0, 1) * (dy[:, None] ** 2 + dx**2))[..., None]
    view += rng.uniform(0, 2) * rng.standard_normal((_VIEW_SIDE_PX, _VIEW_SIDE_PX, 1), np.float32)
    return np.clip(view, 0, 255).astype(np.uint8)


def generate_scenes(image: Array, rng: np.random.Generator) -> Iterator[list[Array]]:
    """Yield lists of 8-bit BGR views. The views in one list show the same region of `image`."""
    for zoom in _ZOOMS:
        side_px = min(image.shape[:2]) / zoom
        centre_yx = rng.uniform(side_px / 2, np.subtract(image.shape[:2], side_px / 2))
        yield [
            _sample_photometry(_sample_geometry(image, centre_yx, side_px, rng), rng) for _ in range(_VIEWS_PER_SCENE)
        ]
