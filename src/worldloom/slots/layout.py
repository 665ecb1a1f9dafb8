"""What the parts that read slots need to know of them, before or after they are made."""

from dataclasses import dataclass

from worldloom.pipeline.params import Name, Section
from worldloom.store.sequences import SequenceStore


@dataclass(frozen=True)
class SlotLayout:
    """A size is None while it cannot be known. Patches are `by_place`, and are never matched."""

    num_slots: int | None
    slot_dim: int | None
    has_geometry: bool = False
    by_place: bool = False

    @classmethod
    def of(cls, slots: SequenceStore) -> "SlotLayout":
        shape = slots.sequence(slots.names()[0], "slots").shape if slots.records else [None] * 3
        flags = (bool(slots.details.get(key)) for key in ("geometry", "by_place"))
        return cls(shape[1], shape[2], *flags)


class EncoderSettings(Section):
    """An encoder's block of params."""

    system: str = ""
    variant: Name | None = None  # of a task, whose frames it sees in the place of the source's

    @property
    def clip_span(self) -> int:
        """Video frames from the first to the last of a training clip."""
        return 1

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        """Of its slots, for frames of this size."""
        raise NotImplementedError
