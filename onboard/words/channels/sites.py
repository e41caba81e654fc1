"""Word channels that quantise a texture or colour descriptor at sampled sites."""

import numpy as np

from adrost_base.arrays import Ints
from onboard.words.frame_words import FrameWords
from onboard.words.settings import WordSettings
from onboard.words.site_descriptors import SiteDescriptors, compute_site_descriptors
from onboard.words.vocabulary import load_configured_centres
from onboard.words.working_image import SITE_XY, WorkingImage, compute_site_weights

_COLOUR_DITHER_SIGMA = 0.1  # so that a slight colour cast changes a few tokens rather than all of them


def _sample_sites(image: WorkingImage, site_count: int) -> tuple[SiteDescriptors, Ints]:
    """Return all descriptors and `site_count` site indices, spread evenly over the visible, well-lit sites."""
    descriptors = compute_site_descriptors(image.pixels)
    cumulative_weight = np.cumsum(compute_site_weights(descriptors.illumination * image.visible_sites.ravel()))
    quantiles = (np.arange(site_count) + 0.5) / site_count
    return descriptors, np.asarray(np.searchsorted(cumulative_weight, quantiles * cumulative_weight[-1]))


class SiteChannel:
    """Emits one token for each sampled site: the nearest centre by Euclidean distance."""

    def __init__(self, name: str, settings: WordSettings) -> None:
        self._name = name
        self._centres = load_configured_centres(settings, name)
        self._squared_norms = (self._centres**2).sum(axis=1)
        self._dither = (
            np.random.RandomState(0).normal(0, _COLOUR_DITHER_SIGMA, (settings.sites, 2)) if name == "colour" else 0
        )
        self.vocabulary_size = len(self._centres)
        self.max_frame_tokens = settings.sites
        self.fingerprint = name.encode() + self._centres.tobytes()

    def extract_words(self, image: WorkingImage) -> FrameWords:
        descriptors, site_indices = image.compute_once(_sample_sites, self.max_frame_tokens)
        values = descriptors.by_channel[self._name][site_indices] + self._dither
        return FrameWords((self._squared_norms - 2 * values @ self._centres.T).argmin(axis=1), SITE_XY[site_indices])
