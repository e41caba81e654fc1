"""Prepares learned words from a pretrained model. This module needs the `learned` extra; a vehicle never imports it."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

import numpy as np
from onnx.reference import ReferenceEvaluator

from adrost_base.arrays import Array, Floats
from adrost_base.errors import InputError
from onboard.words.archive import open_archive, write_archive
from onboard.words.learned.feature_network import FeatureNetwork
from onboard.words.learned.graph_builder import INPUT_NAME
from onboard.words.learned.mobilenet import ARCHITECTURES, convert_to_onnx
from onboard.words.learned.pretrained_model import read_model_config, read_model_weights
from onboard.words.learned.probe import make_probe_input, pool_probe_output, verify_network
from onboard.words.learned.projection import Projection
from onboard.words.learned.projection_training import train_projection
from onboard.words.learned.words_file import LearnedWords

PACKAGED_PROJECTION_PATH = Path(__file__).with_name("projection.npz")
_TOKEN_COUNT = 640  # beside the default channels' 960, so 40 % of an image's word histogram


def _load_packaged_projection(source: str, weights_sha256: str) -> Projection:
    with open_archive(PACKAGED_PROJECTION_PATH, "a projection") as archive:
        if archive["weights_sha256"] != weights_sha256:
            raise InputError(f"{source}: the packaged projection is for other weights; train one with --images")
        return Projection.from_arrays(archive["mean"], archive["matrix"])


def prepare_learned_words(
    source: str, images: Iterable[Array] | None = None, seed: int = 0, projection_path: Path | None = None
) -> LearnedWords:
    """Convert the model `source`, a directory or a hub name, and train a projection on `images` if they are given.

    If `projection_path` is given, also write the projection there, in the format of the packaged one.
    """
    config = read_model_config(source)
    if config.architecture not in ARCHITECTURES:
        raise InputError(f"{source}: architecture {config.architecture!r} is not one of {', '.join(ARCHITECTURES)}")
    architecture, statistics = ARCHITECTURES[config.architecture], config.input_statistics
    weights, weights_sha256 = read_model_weights(source)
    try:
        onnx_model, output_names = convert_to_onnx(architecture, weights, statistics.mean, statistics.std)
        reference_output = ReferenceEvaluator(onnx_model).run(None, {INPUT_NAME: make_probe_input()})
        probe_features = pool_probe_output(cast(list[Floats], reference_output))
    except (KeyError, IndexError, ValueError, TypeError) as error:
        raise InputError(f"{source}: the weights do not match {config.architecture}: {error}") from error
    network = FeatureNetwork(onnx_model, output_names, architecture.side_px)
    verify_network(network, probe_features, source)
    if images is None:
        projection = _load_packaged_projection(source, weights_sha256)
    else:
        projection = train_projection(network, images, seed)
    if projection_path is not None:
        write_archive(
            projection_path,
            {
                "weights_sha256": np.array(weights_sha256),
                "mean": projection.mean,
                "matrix": projection.matrix.astype(np.float16),
            },
        )
    return LearnedWords(network, projection, _TOKEN_COUNT, probe_features)
