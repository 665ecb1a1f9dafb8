"""The settings of the model that turns questions into programs."""

from pydantic import Field

from worldloom.nn.config import TransformerConfig
from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig


class ParserConfig(Section):
    transformer: TransformerConfig
    word_dropout: float = Field(default=0.05, ge=0, lt=1)  # teaches it to read past unknown words
    train: TrainConfig


class SavedParserConfig(ParserConfig):
    """With the vocabularies of the training questions."""

    words: list[str]
    max_words: int
    question_sketches: list[str]
    choice_sketches: list[str]
