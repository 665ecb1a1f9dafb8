"""The interface of any predictor with actions, and the settings of ours that apply to them all.

They are `egocentric`, `single_frame_share`, `scale_floor` and `steered_slots`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.pipeline.errors import WorldloomError
from worldloom.predictors.base import SlotModel, Terms
from worldloom.training.arguments import Check, floats
from worldloom.training.layers import Normaliser
from worldloom.training.whole_batch import place_in_batch

MIN_EFFECT = 1.1  # a steered slot's error grows by this factor under another window's actions
AT_ONCE = 128  # windows


def _turned(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Pairs of x and y (B, ..., 2 k), turned by each row's angle (B,).

    Not as complex numbers, whose conjugates MPS has got wrong in silence (pytorch#184379).
    """
    x, y = vectors.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = (part.view(-1, *[1] * (x.ndim - 1)) for part in (cos, sin))
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1).flatten(-2)


class EgocentricView:
    """The scene from the agent, facing the way that it will move.

    Pushing is the same everywhere and in every direction, and from here a predictor need not learn
    that. It needs slots that start with a position and a direction, in frame widths.
    """

    def __init__(self, position: Tensor, actions: Tensor, arena: float) -> None:
        """From the agent's `position` (B, 2) in an `arena` so wide, and its `actions` (B, 2 k)."""
        x, y = actions.unflatten(1, (-1, 2)).sum(1).unbind(1)
        x = x + ((x == 0) & (y == 0))  # an agent that stays still is not turned
        length = x.hypot(y)
        self.turn, self.back = (x / length, -y / length), (x / length, y / length)
        self.proprio_origin = torch.nn.functional.pad(position, (0, 2))[:, None]
        self.slot_origin = torch.nn.functional.pad(position / arena - 0.5, (0, 2))[:, None, None]

    def enter(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Slots (B, T, N, D), proprioception (B, T, 4) and actions (B, T, 2 k)."""
        slots = torch.cat(
            [_turned(slots[..., :4] - self.slot_origin, *self.turn), slots[..., 4:]], -1
        )
        proprio = _turned(proprio - self.proprio_origin, *self.turn)
        return slots, proprio, _turned(actions, *self.turn)

    def leave(self, slots: Tensor, proprio: Tensor) -> tuple[Tensor, Tensor]:
        poses = _turned(slots[..., :4], *self.back) + self.slot_origin
        proprio = _turned(proprio, *self.back) + self.proprio_origin
        return torch.cat([poses, slots[..., 4:]], -1), proprio


def as_first_frame(
    slots: Tensor, proprio: Tensor, actions: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A history (B, T, ...) as it is given when only its last frame was seen."""
    earlier = torch.zeros_like(actions[:, :-1])
    return (
        slots[:, -1:].expand_as(slots),
        proprio[:, -1:].expand_as(proprio),
        torch.cat([earlier, actions[:, -1:]], 1),
    )


def nearest_input(layer: nn.Linear, outputs: Tensor) -> Tensor:
    """What a widening layer maps nearest to `outputs`, by the normal equations."""
    with torch.autocast(outputs.device.type, enabled=False):
        inverse = torch.linalg.solve_ex(layer.weight.T @ layer.weight, layer.weight.T).result
        return (outputs - layer.bias) @ inverse.T


class ActionModel(SlotModel):
    """Frame t's action block is the `frameskip` actions that lead from it to frame t + 1."""

    short_histories: ClassVar[bool] = True  # `forward` takes fewer frames than `history`
    # `forward` compares the three shapes itself.
    forward_checks: ClassVar[Mapping[str, Check]] = {
        "slots": floats("B", "history", "N", "D"),
        "proprio": floats("B", "history", "width"),
        "actions": floats("B", "history", "width"),
    }

    def __init__(self, config: Any) -> None:
        """The `config` is an ActionWindowConfig, with the fields of TrainedOn."""
        super().__init__(config)
        self.proprio_dim: int = config.controls.proprio_dim
        self.block_dim: int = config.controls.action_dim * config.frameskip
        self.proprio_normaliser = Normaliser(self.proprio_dim)
        self.action_normaliser = Normaliser(self.block_dim)

    @property
    def widest(self) -> int:
        return int(self.config.transformer.mlp_dim)

    def normalised_loss(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, Terms]:
        """What `loss` gives, for windows that are normalised."""
        raise NotImplementedError

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """From a normalised history, the next slots (B, 1, N, D) and proprioception (B, P)."""
        raise NotImplementedError

    def _require_shapes(self, frames: int, *parts: Tensor) -> None:
        config = self.config
        wanted = [(frames, width) for width in (config.slot_dim, self.proprio_dim, self.block_dim)]
        if [(*part.shape[1:2], part.shape[-1]) for part in parts] != wanted:
            raise WorldloomError(
                f"this predictor has history {config.history}, frameskip {config.frameskip} and "
                f"slots of {config.slot_dim}, so it needs {frames} frames of {config.slot_dim}, "
                f"{self.proprio_dim} and {self.block_dim} values, and not "
                f"{', '.join(str(tuple(part.shape)) for part in parts)}"
            )

    def _viewed(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[EgocentricView | None, tuple[Tensor, ...]]:
        if not self.config.egocentric:
            return None, (slots, proprio, actions)
        now = min(self.config.history, slots.shape[1]) - 1
        view = EgocentricView(proprio[:, now, :2], actions[:, now], self.config.controls.arena)
        return view, view.enter(slots, proprio, actions)

    def _normalised(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        return (
            self.normaliser(slots),
            self.proprio_normaliser(proprio),
            self.action_normaliser(actions),
        )

    def fit_normalisers(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> None:
        """To sample windows, shaped as for `loss`."""
        slots, proprio, actions = self._viewed(slots, proprio, actions)[1]
        if self.config.normalise:
            self.normaliser.fit([slots.numpy()])
            widest = slots.flatten(0, -2).std(0).max()
            self.normaliser.std.clamp_(min=self.config.scale_floor * widest)
        self.proprio_normaliser.fit([proprio.numpy()])
        self.action_normaliser.fit([actions[:, :-1].numpy()])

    def fit_statistics(self, play: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """As C-JEPA's authors do, to every step of episodes' proprioception (T, P) and actions
        (T, k A). Each action of a block is standardised alike."""
        proprio, actions = zip(*play, strict=True)
        self.proprio_normaliser.fit(proprio)
        single = Normaliser(self.config.controls.action_dim)
        # An episode's last action is never taken, and is stored as zeros where it is missing.
        single.fit(taken if taken[-1].any() else taken[:-1] for taken in actions)
        self.action_normaliser.mean.copy_(single.mean.repeat(self.config.frameskip))
        self.action_normaliser.std.copy_(single.std.repeat(self.config.frameskip))
        self.config = self.config.model_copy(update={"has_statistics": True})

    def loss(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Terms]:
        """For windows of history + 1 frames: (B, T, N, D), (B, T, P) and blocks (B, T, k A)."""
        return self.normalised_loss(*self._for_training(slots, proprio, actions))

    def _for_training(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        past = self.config.history
        self._require_shapes(past + 1, slots, proprio, actions)
        parts = [part.clone() for part in (slots, proprio, actions)]
        # A plan starts from one frame, so some windows do too. Batches are in random order.
        start, total = place_in_batch(len(slots))
        short = max(0, round(self.config.single_frame_share * total) - start)
        for part, seen in zip(
            parts,
            as_first_frame(*(p[:short, :past] for p in (slots, proprio, actions))),
            strict=True,
        ):
            part[:short, :past] = seen
        return self._normalised(*self._viewed(*parts)[1])

    def forward(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The next slots (B, 1, N, D) and proprioception (B, 1, P), in the data's own units.

        From slots (B, T, N, D), proprioception (B, T, P) and action blocks (B, T, frameskip A),
        of T ≤ history frames that are `frameskip` steps apart.
        """
        past = self.config.history
        frames = min(past, slots.shape[1]) if self.short_histories else past
        self._require_shapes(frames, slots, proprio, actions)
        view, seen = self._viewed(slots, proprio, actions)
        slots, proprio = self.advance(*self._normalised(*seen))
        slots = self.normaliser.restore(slots)
        proprio = self.proprio_normaliser.restore(proprio)[:, None]
        return view.leave(slots, proprio) if view else (slots, proprio)


@torch.no_grad()
def steered_slots(
    predictor: ActionModel, slots: Tensor, proprio: Tensor, actions: Tensor
) -> list[int] | None:
    """From windows in random order, shaped as for `loss`. None if it finds no slot steered."""
    device = predictor.normaliser.mean.device
    past = predictor.config.history
    others = actions.clone()
    others[:, past - 1] = actions[:, past - 1].roll(1, 0)

    def errors(blocks: Tensor) -> Tensor:
        """(N,)."""
        pieces = (part[:, :past].to(device).split(AT_ONCE) for part in (slots, proprio, blocks))
        predicted = torch.cat([predictor(*piece)[0].cpu() for piece in zip(*pieces, strict=True)])
        return (predicted[:, 0] - slots[:, past]).norm(dim=-1).mean(0)

    return (errors(others) > MIN_EFFECT * errors(actions)).nonzero()[:, 0].tolist() or None


def keep_steered_slots(
    predictor: ActionModel, known: list[int] | None, device: torch.device, *windows: Tensor
) -> None:
    """Replace `steered_slots: auto` in a trained predictor's config by those `known` or found."""
    if predictor.config.steered_slots == "auto":
        found = known or steered_slots(predictor.eval().to(device), *windows)
        predictor.cpu()
        predictor.config = predictor.config.model_copy(update={"steered_slots": found})
        print(f"The actions steer the slots {found}." if found else "No slot is found steered.")
