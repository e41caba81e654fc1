import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file, save_file
from scipy.spatial.distance import cdist
from tiny_network import write_tiny_model

from adrost.simulation.seabed import TERRAINS, render_terrain
from adrost_base.errors import InputError
from onboard.words.channels.learned import allocate_tokens
from onboard.words.extractor import WordExtractor
from onboard.words.learned import preparation
from onboard.words.learned.feature_network import FeatureNetwork
from onboard.words.learned.graph_builder import GraphBuilder
from onboard.words.learned.mobilenet import ARCHITECTURES, convert_to_onnx
from onboard.words.learned.projection import Projection
from onboard.words.learned.projection_training import MIN_IMAGE_COUNT, fit_projection
from onboard.words.learned.words_file import load_learned_words, save_learned_words
from onboard.words.settings import WordSettings

DEFAULT_VOCABULARY_SIZE = 160


def render_images(image_count, seed):
    """Image i shows terrain i modulo the terrain count."""
    rng, terrains = np.random.default_rng(seed), list(TERRAINS)
    return [render_terrain(terrains[index % len(terrains)], rng) for index in range(image_count)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("learned")
    source = str(write_tiny_model(directory / "model"))
    words = preparation.prepare_learned_words(
        source, render_images(MIN_IMAGE_COUNT, 0), 0, directory / "projection.npz"
    )
    save_learned_words(words, directory / "words.npz")
    return directory


@pytest.fixture(scope="module")
def extractor(directory):
    return WordExtractor(WordSettings(learned=str(directory / "words.npz")))


@pytest.fixture(scope="module")
def images():
    return render_images(4 * len(TERRAINS), 1)


def compute_learned_vector(extractor, image):
    counts = np.bincount(extractor.extract_words(image).ids, minlength=extractor.vocabulary_size)
    return np.sqrt(counts[DEFAULT_VOCABULARY_SIZE:])


def test_learned_words_follow_the_unchanged_default_words(extractor, images):
    default_extractor = WordExtractor(WordSettings())
    default_ids, ids = (each.extract_words(images[0]).ids for each in (default_extractor, extractor))
    np.testing.assert_array_equal(ids[: len(default_ids)], default_ids)
    assert len(ids) - len(default_ids) == extractor.max_frame_tokens - default_extractor.max_frame_tokens == 640
    assert ids[len(default_ids) :].min() >= DEFAULT_VOCABULARY_SIZE
    assert extractor.channel_sizes == (*default_extractor.channel_sizes, 128)


def test_learned_words_identify_the_terrain(extractor, images):
    vectors = [compute_learned_vector(extractor, image) for image in images]
    distances = cdist(vectors, vectors) + np.diag(np.full(len(images), np.inf))
    is_same_terrain = (distances.argmin(axis=1) - np.arange(len(images))) % len(TERRAINS) == 0
    assert is_same_terrain.mean() > 0.7


def test_exposure_and_colour_cast_change_the_words_less_than_the_terrain_does(extractor, images):
    vectors = [compute_learned_vector(extractor, image) for image in images[: len(TERRAINS)]]
    tinted_images = [(image * (0.7, 0.6, 0.4)).astype(np.uint8) for image in images[: len(TERRAINS)]]
    distances = cdist([compute_learned_vector(extractor, image) for image in tinted_images], vectors)
    assert distances.argmin(axis=1).tolist() == list(range(len(TERRAINS)))


def test_threads_get_the_same_words_for_mixed_image_sizes(extractor, images):
    crops = [image[: 60 + 40 * (index % 4)] for index, image in enumerate(images)] * 3
    expected = [extractor.extract_words(crop).ids.tolist() for crop in crops]
    with ThreadPoolExecutor(6) as pool:
        assert [words.ids.tolist() for words in pool.map(extractor.extract_words, crops)] == expected


@pytest.mark.parametrize("shape", [(1, 1), (10, 900), (1080, 1620)])
@pytest.mark.parametrize("grey_level", [0, 255])
def test_uniform_image_yields_all_learned_tokens(extractor, shape, grey_level):
    ids = extractor.extract_words(np.full((*shape, 3), grey_level, np.uint8)).ids
    assert (ids >= DEFAULT_VOCABULARY_SIZE).sum() == 640


def test_masked_pixels_do_not_affect_learned_words(extractor, images):
    mask, altered = np.full(images[0].shape[:2], 255, np.uint8), images[0].copy()
    mask[: len(mask) // 2], altered[: len(mask) // 2 - 4] = 0, 255
    words = extractor.extract_words(images[0], mask)
    np.testing.assert_array_equal(extractor.extract_words(altered, mask).ids, words.ids)
    assert words.xy[:, 1].min() > 0.5


def test_tokens_are_spread_evenly_over_the_cells(extractor, images):
    words = extractor.extract_words(images[0])
    cell_counts = np.bincount(words.get_cell_indices(2)[words.ids >= DEFAULT_VOCABULARY_SIZE])
    assert cell_counts == pytest.approx([160] * 4, abs=10)


@pytest.mark.parametrize(
    ("components", "token_count", "expected"),
    [([3, -4], 25, [9, 0, 0, 16]), ([-1, 1, 2], 5, [0, 1, 1, 0, 3, 0]), ([0, 0], 4, [2, 0, 2, 0])],
)
def test_token_counts_follow_the_squared_components(components, token_count, expected):
    assert allocate_tokens(np.array(components, np.float32), token_count).tolist() == expected


def test_projection_suppresses_variation_between_views():
    rng = np.random.default_rng(0)
    # All features have equal variance. The first 100 identify the scene, and the others are noise.
    features = np.dstack([rng.normal(size=(500, 1, 100)).repeat(6, axis=1), rng.normal(size=(500, 6, 100))])
    gains = np.linalg.norm(fit_projection(features, rng).matrix, axis=1)
    assert gains[:100].mean() > 10 * gains[100:].mean()


def test_projection_accepts_collinear_features_and_rejects_constant_ones():
    rng = np.random.default_rng(0)
    assert np.isfinite(fit_projection(rng.normal(size=(50, 6, 2)).repeat(10, axis=2), rng).matrix).all()
    with pytest.raises(InputError, match="do not vary"):
        fit_projection(np.ones((50, 6, 20)), rng)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_opencv_matches_the_onnx_reference_at_each_input_size(tmp_path, name):
    weights = load_file(write_tiny_model(tmp_path / "model", name) / "model.safetensors")
    onnx_model, output_names = convert_to_onnx(ARCHITECTURES[name], weights, (0.5,) * 3, (0.2,) * 3)
    network, reference = FeatureNetwork(onnx_model, output_names, 128), ReferenceEvaluator(onnx_model)
    for shape in ((112, 112), (80, 160)):
        network_input = np.random.default_rng(0).random((1, 3, *shape), np.float32)
        expected_maps = reference.run(None, {"image": network_input})
        assert expected_maps[-1].shape[2:] == tuple(-(-side // 32) for side in shape)
        for actual, expected in zip(network.compute_feature_maps(network_input), expected_maps, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-3, strict=True)


def test_batch_norm_is_folded_into_the_convolution():
    parameters = {"weight": 3, "bias": 1, "running_mean": 2, "running_var": 4}
    weights = {f"norm.{name}": np.array([value]) for name, value in parameters.items()}
    graph = GraphBuilder(weights | {"conv.weight": np.ones((1, 3, 1, 1))})
    output = graph.add_convolution("image", "conv", "norm")
    network = FeatureNetwork(graph.serialize_model([output]), [output], 128)
    assert network.compute_feature_maps(np.full((1, 3, 1, 1), 2, np.float32))[0].item() == pytest.approx(7, abs=1e-3)


def test_fingerprint_follows_the_content_and_not_the_path(directory, extractor, tmp_path):
    def compute_fingerprint(**changes):
        save_learned_words(dataclasses.replace(words, **changes), tmp_path / "copy.npz")
        return WordExtractor(WordSettings(learned=str(tmp_path / "copy.npz"))).fingerprint

    words = load_learned_words(directory / "words.npz")
    assert compute_fingerprint() == extractor.fingerprint
    fingerprints = {
        extractor.fingerprint,
        WordExtractor(WordSettings()).fingerprint,
        compute_fingerprint(token_count=320),
        compute_fingerprint(projection=Projection(words.projection.mean, -words.projection.matrix)),
        compute_fingerprint(network=FeatureNetwork(words.network.onnx_model, words.network.output_names, 160)),
    }
    assert len(fingerprints) == 5


def test_packaged_projection_is_used_only_for_its_own_weights(directory, monkeypatch):
    source = str(directory / "model")
    with pytest.raises(InputError, match="other weights; train one with --images"):
        preparation.prepare_learned_words(source)
    monkeypatch.setattr(preparation, "PACKAGED_PROJECTION_PATH", directory / "projection.npz")
    expected = load_learned_words(directory / "words.npz").compute_digest()
    assert preparation.prepare_learned_words(source).compute_digest() == expected


def test_packaged_projection_yields_192_words():
    with np.load(preparation.PACKAGED_PROJECTION_PATH) as archive:
        assert Projection.from_arrays(archive["mean"], archive["matrix"]).matrix.shape == (1344, 96)


def test_extraction_imports_no_library_of_the_learned_extra(directory):
    script = (
        "import sys; from onboard.words.extractor import *; WordExtractor(WordSettings(learned=sys.argv[1]));"
        "print(*{'onnx', 'safetensors', 'huggingface_hub'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, directory / "words.npz"], text=True) == "\n"


@pytest.mark.parametrize(
    ("name", "alter", "message"),
    [
        ("probe_features", lambda values: values + 1, "computes incorrect output"),
        ("onnx_model", lambda values: values[:100], "cannot run the network"),
        ("matrix", lambda values: values[1:], "not a file from"),
        ("matrix", lambda values: values * np.nan, "not a file from"),
        ("token_count", lambda values: values * 0, "not a file from"),
        ("format", lambda values: values + 1, "needs a newer adrost"),
    ],
)
def test_invalid_words_file_is_rejected(directory, tmp_path, name, alter, message):
    with np.load(directory / "words.npz") as archive:
        np.savez(tmp_path / "invalid.npz", **dict(archive) | {name: alter(archive[name])})
    with pytest.raises(InputError, match=message):
        WordExtractor(WordSettings(learned=str(tmp_path / "invalid.npz")))


def test_invalid_model_or_too_few_images_is_rejected(tmp_path, images):
    def check_error(message, source=str(tmp_path / "model")):
        with pytest.raises(InputError, match=message):
            preparation.prepare_learned_words(source, images[:2])

    model_directory = write_tiny_model(tmp_path / "model")
    weights_path, config_path = model_directory / "model.safetensors", model_directory / "config.json"
    check_error("neither a directory nor a model hub name", str(tmp_path / "absent"))
    check_error("at least 32 readable images, and got 2")
    save_file(load_file(weights_path) | {"bn1.weight": np.ones(3, np.float32)}, weights_path)
    check_error("weights do not match mobilenetv3_large_100")
    weights_path.write_bytes(b"truncated")
    check_error("not a readable safetensors file")
    config_path.write_text(config_path.read_text().replace("mobilenetv3_large_100", "resnet18"))
    check_error("'resnet18' is not one of")
    config_path.write_text("{}")
    check_error("not the configuration of a timm model")
