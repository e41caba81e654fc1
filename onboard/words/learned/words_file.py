"""The learned words file: a feature network and its projection."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adrost_base.arrays import Floats
from onboard.words.archive import open_archive, write_archive
from onboard.words.learned.feature_network import FeatureNetwork
from onboard.words.learned.probe import verify_network
from onboard.words.learned.projection import Projection

_SIDE_PX_RANGE = range(64, 1025)
_TOKEN_COUNT_RANGE = range(16, 2001)


@dataclass(frozen=True)
class LearnedWords:
    network: FeatureNetwork
    projection: Projection
    token_count: int  # for each image
    probe_features: Floats  # the expected output for `verify_network`, from ONNX's reference evaluator

    def compute_digest(self) -> bytes:
        """Hash all that defines the words. `probe_features` is excluded, since its rounding depends on the machine."""
        network, projection = self.network, self.projection
        digest = hashlib.blake2s(repr((network.output_names, network.side_px, self.token_count)).encode())
        for content in (network.onnx_model, projection.mean.tobytes(), projection.matrix.tobytes()):
            digest.update(content)
        return digest.digest()


def save_learned_words(words: LearnedWords, path: Path) -> None:
    write_archive(
        path,
        {
            "onnx_model": np.frombuffer(words.network.onnx_model, np.uint8),
            "output_names": np.array(words.network.output_names),
            "side_px": np.array(words.network.side_px),
            "mean": words.projection.mean,
            "matrix": words.projection.matrix,
            "token_count": np.array(words.token_count),
            "probe_features": words.probe_features,
        },
    )


def load_learned_words(path: Path) -> LearnedWords:
    with open_archive(path, "a file from `adrost learned-words`") as archive:
        side_px, token_count = int(archive["side_px"]), int(archive["token_count"])
        words = LearnedWords(
            FeatureNetwork(archive["onnx_model"].tobytes(), [str(name) for name in archive["output_names"]], side_px),
            Projection.from_arrays(archive["mean"], archive["matrix"]),
            token_count,
            archive["probe_features"].astype(np.float32),
        )
        if side_px not in _SIDE_PX_RANGE or token_count not in _TOKEN_COUNT_RANGE:
            raise ValueError(f"side_px {side_px} or token_count {token_count} is out of range")
        if words.probe_features.shape != words.projection.mean.shape:
            raise ValueError("the projection does not match the network's feature count")
    verify_network(words.network, words.probe_features, path)
    return words
