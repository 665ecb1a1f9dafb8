"""Saving a training run as it goes, so that an interrupted one can go on."""

import shutil
import time
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from worldloom.pipeline import processes
from worldloom.pipeline.errors import WorldloomError
from worldloom.store.checkpoints import write_tensors
from worldloom.store.folders import fresh_progress, staged
from worldloom.store.manifests import read_manifest, write_manifest

MIN_SECONDS = 2
WORK_PER_SAVING = 100  # so that saving takes a hundredth of the time


class Snapshots:
    """Does nothing outside a stage."""

    def __init__(self, label: str) -> None:
        self._folder = fresh_progress(label)
        self._due = time.monotonic() + MIN_SECONDS

    def _saved(self) -> list[Path]:
        found = self._folder.glob("step-*") if self._folder else ()
        return sorted(found, key=lambda path: int(path.name.removeprefix("step-")))

    def load(self) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]] | None:
        """The newest snapshot's details and groups of tensors, if there is one."""
        found = None
        for path in self._saved()[-1:]:
            try:
                details = read_manifest(path, "snapshot")
            except WorldloomError as error:
                shutil.rmtree(path.parent, ignore_errors=True)
                raise WorldloomError(
                    f"{error}. That progress is dropped: run `dvc repro` again."
                ) from None
            found = details, {file.stem: load_file(file) for file in path.glob("*.safetensors")}
        processes.wait_for_all()  # or a quick process could save before a slow one has loaded
        return found

    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def save(
        self, step: int, details: dict[str, Any], groups: dict[str, dict[str, Tensor]]
    ) -> None:
        began = time.monotonic()
        if self._folder and not processes.rank():
            with staged(self._folder / f"step-{step}") as folder:
                for name, tensors in groups.items():
                    write_tensors(folder / f"{name}.safetensors", tensors)
                write_manifest(folder, "snapshot", details)
            for older in self._saved()[:-1]:
                shutil.rmtree(older)
        self._due = time.monotonic() + max(
            MIN_SECONDS, WORK_PER_SAVING * (time.monotonic() - began)
        )
