"""A report's table of how much of its data each model was trained on."""

from collections.abc import Mapping
from pathlib import Path

from worldloom.report.page import Part, Table
from worldloom.store.folders import MANIFEST
from worldloom.store.manifests import read_manifest


def seen_part(checkpoints: Mapping[str, Path]) -> Part:
    """By label. A folder that holds no checkpoint, or one that was not trained, gets no row."""
    rows = [
        [f"{label} {part}".strip(), count["seen"], count["of"], count["unit"]]
        for label, folder in checkpoints.items()
        if (folder / MANIFEST).is_file()
        for part, count in read_manifest(folder, "checkpoint").get("seen", {}).items()
    ]
    text = ["With the first seed: of all that each model could draw on, how many its batches held."]
    tables = [Table(["model", "seen", "of", ""], rows)] if rows else []
    return Part("Training data", text if rows else ["No model recorded its batches."], tables)
