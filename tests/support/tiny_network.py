"""A MobileNetV3 in timm's layout, with few channels and random weights."""

import json

import numpy as np
from safetensors.numpy import save_file

from onboard.words.learned.mobilenet import ARCHITECTURES

WIDTH = 16
EXPANDED_WIDTH = 32


def write_tiny_model(directory, architecture="mobilenetv3_large_100", seed=0):
    rng, weights = np.random.default_rng(seed), {}

    def add_convolution(layer, batch_norm, output_count, input_count, kernel_size=1):
        shape = (output_count, input_count, kernel_size, kernel_size)
        weights[f"{layer}.weight"] = rng.normal(0, 1.3 / np.sqrt(np.prod(shape[1:])), shape)
        if input_count == 1:  # depthwise kernels smooth, or the strides would discard most of the image
            weights[f"{layer}.weight"] = rng.uniform(0, 2 / kernel_size**2, shape)
        if batch_norm is None:
            weights[f"{layer}.bias"] = rng.normal(0, 1, output_count)
            return
        for name, mean in (("weight", 1), ("bias", 0.1), ("running_mean", 0), ("running_var", 1)):
            weights[f"{batch_norm}.{name}"] = mean + rng.uniform(-0.1, 0.1, output_count)

    add_convolution("conv_stem", "bn1", WIDTH, 3, 3)
    add_convolution("blocks.0.0.conv_dw", "blocks.0.0.bn1", WIDTH, 1, 3)
    add_convolution("blocks.0.0.conv_pw", "blocks.0.0.bn2", WIDTH, WIDTH)
    for stage_index, stage in enumerate(ARCHITECTURES[architecture].stages[1:], start=1):
        for block_index in range(stage.block_count):
            block = f"blocks.{stage_index}.{block_index}"
            add_convolution(f"{block}.conv_pw", f"{block}.bn1", EXPANDED_WIDTH, WIDTH)
            add_convolution(f"{block}.conv_dw", f"{block}.bn2", EXPANDED_WIDTH, 1, 3)
            add_convolution(f"{block}.conv_pwl", f"{block}.bn3", WIDTH, EXPANDED_WIDTH)
            if stage_index == 2:
                add_convolution(f"{block}.se.conv_reduce", None, WIDTH, EXPANDED_WIDTH)
                add_convolution(f"{block}.se.conv_expand", None, EXPANDED_WIDTH, WIDTH)

    directory.mkdir()
    save_file({name: values.astype(np.float32) for name, values in weights.items()}, directory / "model.safetensors")
    config = {"architecture": architecture, "pretrained_cfg": {"mean": [0.48, 0.45, 0.4], "std": [0.23, 0.22, 0.21]}}
    (directory / "config.json").write_text(json.dumps(config))
    return directory
