"""An encoder of `reason` or `plan`: its settings, and where its stages write."""

from dataclasses import dataclass
from pathlib import Path

from worldloom.pipeline import resume
from worldloom.pipeline.params import machine_param


@dataclass(frozen=True)
class EncoderRun:
    recipe: str
    name: str

    @property
    def place(self) -> str:
        return f"{self.recipe}.encoders"

    @property
    def variant(self) -> str | None:
        """Of the task, if it sees other frames than the source's."""
        variant: str | None = machine_param(f"{self.place}.{self.name}", dict).get("variant")
        resume.note(variant)
        return variant

    @property
    def episodes(self) -> Path:
        store = f"variants/{self.variant}" if self.variant else "episodes"
        return Path("data", self.recipe, "decoded", store)

    @property
    def curves(self) -> Path:
        return Path("reports", self.recipe, "curves/encoder", self.name)

    def output(self, stage: str) -> Path:
        return Path("data", self.recipe, stage, self.name)
