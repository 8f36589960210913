"""A picture's features from DINOv2 (Oquab and others, 2023), through PyTorch and Transformers."""

import math
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.picture import Array
from gpuseg.errors import InputError
from gpuseg.inputs.arrays import as_array

MODELS = {"dinov2": "facebook/dinov2-small"}
PIXELS = 481 * 321  # the network sees every picture at about this size
GREATEST_ENLARGEMENT = 4
MOST_SLICES = 32
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's, as in training


def features_of(intensities: np.ndarray, rgb: bool, model: Any) -> Array:
    """(depth, height, width, D) where the model lies, from intensities (depth, height, width, channels).

    A volume is seen slice by slice, and channels other than RGB as their mean.
    """
    import torch
    from PIL import Image

    depth, height, width, channels = intensities.shape
    patch = model.config.patch_size
    zoom = min(math.sqrt(PIXELS / (height * width)), GREATEST_ENLARGEMENT)
    rows, columns = (max(round(zoom * length / patch), 1) for length in (height, width))
    slices = min(depth, MOST_SLICES)
    found = []
    for plane in (intensities[(2 * number + 1) * depth // (2 * slices)] for number in range(slices)):
        image = Image.fromarray(plane if rgb and channels == 3 else np.rint(plane.mean(axis=2)).astype(np.uint8))
        resized = image.resize((patch * columns, patch * rows), Image.Resampling.BICUBIC)
        pixels = np.asarray(resized.convert("RGB"), np.float32)
        batch = torch.from_numpy((pixels / 255 - MEAN) / DEVIATION).permute(2, 0, 1)[None].to(model.device, model.dtype)
        with torch.inference_mode():
            patches = model(pixel_values=batch).last_hidden_state[0, -rows * columns :]
        found.append(patches.float().reshape(rows, columns, -1))
    return as_array(torch.stack(found), "features")


def load(name: str | os.PathLike[str], on_gpu: bool) -> Any:
    """The model called "dinov2", or one by its name on the Hugging Face hub, or in a folder."""
    source = MODELS.get(name, name) if isinstance(name, str) else os.fspath(name)
    if not Path(source).is_dir() and not (isinstance(name, str) and source.count("/") == 1):
        raise InputError(
            f"features must be an array or its file, 'dinov2', a model's OWNER/NAME or its folder, not {source!r}"
        )
    statuses = (file.stat() for file in _files_in(Path(source)))
    return _loaded(source, on_gpu, tuple((status.st_size, status.st_ctime_ns) for status in statuses))


def files_of(name: str) -> list[Path]:
    """The configuration and the weights of a model that has been loaded, in its folder or in the hub's cache."""
    from transformers.utils import cached_file

    return _files_in(Path(cached_file(MODELS.get(name, name), "config.json", local_files_only=True) or "").parent)


def _files_in(folder: Path) -> list[Path]:
    patterns = ("config.json", "*.index.json", "*.safetensors", "*.bin")
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


@lru_cache(maxsize=1)
def _loaded(source: str, on_gpu: bool, _file_states: tuple[tuple[int, int], ...]) -> Any:
    """`_file_states` makes a process that outlives a model's retraining load it again."""
    try:
        import torch
        from transformers import AutoConfig, AutoModel
    except ImportError as error:
        raise InputError(f"a model's features need the extra: pip install 'gpuseg[learned]' ({error})") from error
    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if not config.model_type.startswith("dino"):
            raise ValueError(f"it is a {config.model_type}, not a DINOv2; pass its features as an array")
        model = AutoModel.from_pretrained(source, config=config, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {source!r}: {error}") from error
    return model.eval().to("cuda" if on_gpu and torch.cuda.is_available() else "cpu")
