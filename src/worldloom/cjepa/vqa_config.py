"""The settings of question answering, by ALOE or by programs."""

from worldloom.cjepa.aloe import AloeConfig
from worldloom.cjepa.reasoner_config import ProgramsConfig
from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig


class VqaConfig(Section):
    model: AloeConfig
    shuffle_slots: bool
    train: TrainConfig
    programs: ProgramsConfig | None = None  # where set, that reasoner answers in ALOE's place
