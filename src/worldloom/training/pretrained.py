"""Loading a pretrained model by its Hugging Face name, or from a folder."""

from pathlib import Path
from typing import Any

from worldloom.pipeline.errors import WorldloomError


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
