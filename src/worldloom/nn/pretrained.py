"""Loading a pretrained model by its Hugging Face name, or from a folder, and feeding it."""

from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from worldloom.pipeline.errors import WorldloomError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def imagenet_pixels(frames: Tensor, size: int) -> Tensor:
    """Frames (T, H, W, 3) uint8, squeezed to (T, 3, size, size) and normalised."""
    pixels = frames.permute(0, 3, 1, 2).float().div_(255)
    if pixels.shape[2:] != (size, size):
        pixels = F.interpolate(pixels, (size, size), mode="bicubic", antialias=True)
    # A whole row of each, because broadcasting three numbers at a time is slow.
    mean, std = (pixels.new_tensor(v).repeat(size, 1) for v in (IMAGENET_MEAN, IMAGENET_STD))
    return pixels.permute(0, 2, 3, 1).sub_(mean).div_(std).permute(0, 3, 1, 2)


def load_pretrained(class_name: str, name: str, **options: Any) -> Any:
    """`transformers.<class_name>.from_pretrained`, quietly, with a clear error."""
    import transformers  # takes seconds, so only where a model is needed

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = Path(name).expanduser()
    try:
        return getattr(transformers, class_name).from_pretrained(
            str(folder) if folder.is_dir() else name, **options
        )
    except (OSError, ValueError) as error:
        raise WorldloomError(
            f"{name}: neither a model folder nor a model that Hugging Face could serve. Without "
            f"a network, name a folder that holds the model's files. ({str(error).splitlines()[0]})"
        ) from None
