"""Reads a timm model from a directory or from the model hub."""

import hashlib
import re
from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.numpy import load

from adrost_base.arrays import Array
from adrost_base.errors import InputError

_CONFIG_FILE_NAME = "config.json"
_WEIGHTS_FILE_NAME = "model.safetensors"


class InputStatistics(msgspec.Struct):
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class ModelConfig(msgspec.Struct):
    architecture: str
    input_statistics: InputStatistics = msgspec.field(name="pretrained_cfg")


def _locate_file(source: str, file_name: str) -> Path:
    """Return the file's path in the directory `source`, or else download it from the hub model of that name."""
    if Path(source).is_dir():
        return Path(source, file_name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise InputError(f"{source}: neither a directory nor a model hub name of the form OWNER/MODEL")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, file_name))
    except Exception as error:  # the hub client raises its own errors, its HTTP library's, and OSError
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{source}: not a directory, and the download of {file_name} failed: {reason}") from error


def read_model_config(source: str) -> ModelConfig:
    path = _locate_file(source, _CONFIG_FILE_NAME)
    try:
        return msgspec.json.decode(path.read_bytes(), type=ModelConfig)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not the configuration of a timm model: {error}") from error


def read_model_weights(source: str) -> tuple[dict[str, Array], str]:
    """Return the tensors by name, and the SHA-256 of their file."""
    path = _locate_file(source, _WEIGHTS_FILE_NAME)
    content = path.read_bytes()
    try:
        return load(content), hashlib.sha256(content).hexdigest()
    except (SafetensorError, KeyError) as error:  # KeyError: a data type that NumPy lacks
        raise InputError(f"{path}: not a readable safetensors file: {error}") from error
