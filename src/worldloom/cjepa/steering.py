"""Which slots the actions steer. A planner gains nothing by chasing the others."""

import torch
from torch import Tensor

from worldloom.cjepa.action_model import ActionModel

MIN_EFFECT = 1.1  # a steered slot's error grows by this factor under another window's actions
AT_ONCE = 128  # windows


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
