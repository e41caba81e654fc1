"""Texture and colour descriptors on a grid of sites."""

from dataclasses import dataclass

import cv2
import numpy as np

from adrost_base.arrays import Array, Floats
from onboard.words.working_image import GRID_SIZE, resize_to_grid

_POOLING_SIGMAS = (0.7, 0.7, 0.9, 1.2)  # in sites, for each octave; coarse octaves need a larger support
_NOISE_LEVEL = 4.0  # grey levels below which contrast is sensor noise


@dataclass(frozen=True)
class SiteDescriptors:
    """Row `y * GRID_SIZE + x` of each array describes one site."""

    by_channel: dict[str, Floats]
    illumination: Floats


def _smooth_grid(grid: Array, sigma: float) -> Array:
    """Blur by `sigma` sites, and return one row for each site."""
    return cv2.GaussianBlur(grid, (0, 0), sigma).reshape(GRID_SIZE * GRID_SIZE, -1)


def _pool_to_sites(values: Array, sigma: float) -> Array:
    return _smooth_grid(resize_to_grid(values), sigma)


def _split_finest_octave(image: Array) -> tuple[Array, Array]:
    """Return one Laplacian pyramid band and the half-size residual."""
    residual = cv2.pyrDown(image)
    return image - cv2.pyrUp(residual, dstsize=image.shape[1::-1]), residual


def _compute_chroma(log_bgr: Array) -> Array:
    """Return the red-green and yellow-blue opponent components, which are invariant to exposure."""
    return cv2.transform(log_bgr, np.array([[0, -1, 1], [-1, 0.5, 0.5]], np.float32))


def compute_site_descriptors(image: Array) -> SiteDescriptors:
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    # In the log domain, lamp fall-off and exposure add a smooth term that every band-pass octave rejects.
    log_offset = np.float32(_NOISE_LEVEL + 0.08 * cv2.mean(grey)[0])
    pyramid_level: Array = cv2.log(grey + log_offset)
    octave_moments = []
    for sigma in _POOLING_SIGMAS:
        dx, dy = cv2.Sobel(pyramid_level, -1, 1, 0), cv2.Sobel(pyramid_level, -1, 0, 1)
        band, pyramid_level = _split_finest_octave(pyramid_level)
        magnitude = np.abs(band)
        moments = (magnitude, band * band, band * magnitude, dx * dx, dy * dy, dx * dy)
        octave_moments.append(_smooth_grid(cv2.merge([resize_to_grid(moment) for moment in moments]), sigma))
    magnitude, energy, signed_energy, xx, yy, xy = np.stack(octave_moments, axis=2).transpose(1, 0, 2)
    magnitude, energy = magnitude + 1e-3, energy + 1e-6
    contrast = np.log(magnitude).mean(axis=1, keepdims=True)

    half_size = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)
    chroma = _compute_chroma(cv2.log(half_size + log_offset))
    chroma_deviation = np.abs(chroma - cv2.blur(chroma, (13, 13)))
    log_colour = cv2.log(resize_to_grid(half_size) + log_offset)
    # The constant factors weight the columns of one descriptor relative to each other.
    return SiteDescriptors(
        by_channel={
            "spectrum": np.hstack([3 * (np.log(magnitude) - contrast), contrast]),
            "grain": np.sqrt((xx - yy) ** 2 + 4 * xy**2) / (xx + yy + 1e-4),
            "spots": np.hstack([signed_energy / energy, 2.5 * np.log(np.sqrt(energy) / magnitude)]),
            "mottle": np.hstack([np.log(_pool_to_sites(chroma_deviation, 0.7) + 2e-3), contrast]),
            "colour": _compute_chroma(log_colour).reshape(-1, 2),
            "brightness": np.log(_pool_to_sites(grey, 0.3) + 12),
        },
        illumination=_pool_to_sites(grey, 2.0).ravel() + 1,
    )
