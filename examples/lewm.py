"""stable-worldmodel's LeWM as two plug-ins for `plan`: an encoder, and a predictor.

LeWM learns both together, from pixels and actions, which `LewmEncoder.fit` does. The recipe then
freezes the encoder, and trains LeWM's predictor anew on its embeddings, like any other arm's.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from stable_worldmodel.wm.lewm import LeWM
from stable_worldmodel.wm.lewm.module import MLP, Embedder, Predictor
from stable_worldmodel.wm.loss import SIGReg
from torch import Tensor, nn
from tqdm import trange
from transformers import ViTConfig, ViTModel

WIDTH, SIDE, HISTORY = 64, 48, 2
SIGREG_WEIGHT = 0.09


def new_lewm(encoder: nn.Module | None, dim: int, action_dim: int, history: int) -> LeWM:
    sizes = {"depth": 2, "heads": 4, "dim_head": 16, "mlp_dim": 2 * WIDTH}
    return LeWM(
        encoder,
        Predictor(num_frames=history, input_dim=dim, hidden_dim=WIDTH, output_dim=WIDTH, **sizes),
        Embedder(action_dim, action_dim, dim),
        projector=encoder and MLP(WIDTH, 4 * WIDTH, dim, nn.BatchNorm1d),
        pred_proj=MLP(WIDTH, 4 * WIDTH, dim, nn.BatchNorm1d),
    )


def shrunk(frames: np.ndarray) -> Tensor:
    """(T, H, W, 3) uint8 to (T, 3, SIDE, SIDE) uint8."""
    pixels = torch.from_numpy(frames).permute(0, 3, 1, 2)
    return F.interpolate(pixels, SIDE, mode="bilinear", antialias=True)


class LewmEncoder:
    """A frame is one slot. `action_dim` counts all the actions from one frame to the next."""

    framewise = True

    def __init__(self, action_dim: int, dim: int = 16, steps: int = 2000, batch: int = 64) -> None:
        self.steps, self.batch = steps, batch
        layers: Any = {
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "intermediate_size": 2 * WIDTH,
        }
        config = ViTConfig(image_size=SIDE, patch_size=8, hidden_size=WIDTH, **layers)
        self.lewm = new_lewm(ViTModel(config, add_pooling_layer=False), dim, action_dim, HISTORY)

    def fit(self, episodes: list[Any]) -> None:
        played = [e for e in episodes if e.actions is not None]
        pixels = torch.cat([shrunk(e.frames[:]) for e in played])
        actions = torch.from_numpy(np.concatenate([e.actions for e in played])).float()
        actions = (actions - actions.mean(0)) / actions.std(0)
        left = torch.cat([torch.arange(len(e.frames)).flip(0) for e in played])
        starts = (left >= HISTORY).nonzero()
        optimiser, sigreg = torch.optim.AdamW(self.lewm.parameters()), SIGReg(num_proj=128)
        rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, self.steps, pct_start=0.1)
        for _ in trange(self.steps, desc="LeWM", mininterval=15):
            rows = starts[torch.randint(len(starts), (self.batch,))] + torch.arange(HISTORY + 1)
            found = self.lewm.encode({"pixels": pixels[rows] / 127.5 - 1, "action": actions[rows]})
            embedded = found["emb"]
            predicted = self.lewm.predict(embedded[:, :-1], found["act_emb"][:, :-1])
            spread = sigreg(embedded.transpose(0, 1))
            optimiser.zero_grad()
            (F.mse_loss(predicted, embedded[:, 1:]) + SIGREG_WEIGHT * spread).backward()
            nn.utils.clip_grad_norm_(self.lewm.parameters(), 1)
            optimiser.step()
            rates.step()

    def encode(self, frames: np.ndarray) -> Tensor:
        return self.lewm.encode({"pixels": shrunk(frames)[:, None] / 127.5 - 1})["emb"]


class LewmPredictor(nn.Module):
    """It takes no notice of proprioception, and predicts none."""

    def __init__(self, slot_dim: int, action_dim: int, proprio_dim: int, history: int) -> None:
        super().__init__()
        self.lewm = new_lewm(None, slot_dim, action_dim, history)

    def forward(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> Tensor:
        return self.lewm.predict(slots[:, :, 0], self.lewm.action_encoder(actions))[:, -1:, None]
