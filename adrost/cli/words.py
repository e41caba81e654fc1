"""Commands that prepare the files of the word channels."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adrost.cli.options import PATH, SEED, overwrite_option
from adrost.cli.output import show_progress
from adrost_base.errors import InputError

if TYPE_CHECKING:
    from adrost_base.arrays import Array

_MAX_TRAINING_IMAGES = 1000  # larger recordings are subsampled evenly
_TRAINING_SIDE_PX = 768
_DEFAULT_MODEL = "timm/mobilenetv3_large_100.ra_in1k"
_LEARNED_EXTRA_MODULES = ("huggingface_hub", "onnx", "safetensors")


def _read_training_images(path: Path) -> Iterator[Array]:
    from onboard.camera.recordings import open_recording

    recording = open_recording(path)
    stride = -(-recording.frame_count // _MAX_TRAINING_IMAGES)
    with show_progress("Reading") as report_progress:
        for frame_index, image_frame in enumerate(recording.image_frames):
            try:
                if frame_index % stride == 0:
                    yield image_frame.load_image(_TRAINING_SIDE_PX)
            except InputError as error:
                click.echo(f"skipped {error}", err=True)
            report_progress(frame_index + 1, recording.frame_count)


@contextlib.contextmanager
def _stage_archive(
    output_path: Path, images_path: Path | None, overwrite: bool, model_name: str = ""
) -> Iterator[Path]:
    """Yield the temporary path to write. `output_path` is checked before the training, not after it."""
    from adrost.results.output_directory import OutputDirectory, compute_path_id

    if not output_path.parent.is_dir():
        raise InputError(f"{output_path.parent}: no such directory")
    source_id = f"{model_name}/{compute_path_id(images_path) if images_path else ''}"
    input_paths = [images_path] if images_path else []
    # An archive that the manifest lacks may be from version 0.1.0, so it is backed up and not refused.
    output = OutputDirectory(
        output_path.parent, [source_id], overwrite, input_paths, lambda path: path.suffix == ".npz"
    )
    output.check_replaceable([output_path.name])
    with output.stage_files() as staging_directory:
        yield staging_directory / output_path.name


@click.command("vocabulary")
@click.argument("images_path", metavar="IMAGES", type=PATH)
@click.option("--out", "output_path", type=PATH, default="vocabulary.npz", help="File to write.")
@click.option("--seed", type=SEED, default=0)
@overwrite_option
def write_vocabulary(images_path: Path, output_path: Path, seed: int, overwrite: bool) -> None:
    """Train a vocabulary on your own images.

    IMAGES is a directory, a CSV or a video.
    """
    from onboard.words.vocabulary import save_vocabulary
    from onboard.words.vocabulary_training import train_vocabulary

    with _stage_archive(output_path, images_path, overwrite) as staged_path:
        save_vocabulary(train_vocabulary(_read_training_images(images_path), seed), staged_path)
    click.echo(f"Wrote {output_path}. Set words.vocabulary to it in the fleet file, and copy it to every node.")


@click.command("learned-words")
@click.argument("source", metavar="[MODEL]", default=_DEFAULT_MODEL)
@click.option("--out", "output_path", type=PATH, default="learned-words.npz", help="File to write.")
@click.option("--images", "images_path", type=PATH, help="Train the projection on this directory, CSV or video.")
@click.option("--seed", type=SEED, default=0, help="Seed of the training.")
@click.option("--save-projection", "projection_path", type=PATH, help="Also write the projection alone to this file.")
@overwrite_option
def write_learned_words(
    source: str, output_path: Path, images_path: Path | None, seed: int, projection_path: Path | None, overwrite: bool
) -> None:
    """Prepare the learned word channel from a network.

    MODEL is a timm MobileNetV3: a model hub name or a directory. The default, timm/mobilenetv3_large_100.ra_in1k,
    needs no images. Any other needs --images.
    """
    if missing := [name for name in _LEARNED_EXTRA_MODULES if not find_spec(name)]:
        raise InputError(f"{', '.join(missing)} not installed: install adrost with the extra `learned`")
    from onboard.words.learned.preparation import prepare_learned_words
    from onboard.words.learned.words_file import save_learned_words

    images = None if images_path is None else _read_training_images(images_path)
    with contextlib.ExitStack() as stack:
        staged_path = stack.enter_context(_stage_archive(output_path, images_path, overwrite, source))
        if projection_path:
            projection_path = stack.enter_context(_stage_archive(projection_path, images_path, overwrite, source))
        save_learned_words(prepare_learned_words(source, images, seed, projection_path), staged_path)
    click.echo(f"Wrote {output_path}. Set words.learned to it in the fleet file, and copy it to every node.")


COMMANDS = (write_vocabulary, write_learned_words)
