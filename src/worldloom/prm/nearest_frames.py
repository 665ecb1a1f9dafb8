"""Showing a latent by the training frame whose own latent is nearest."""

import numpy as np
import torch
import torch.nn.functional as F

from worldloom.prm.model import Prm
from worldloom.prm.play import episodes_by_game
from worldloom.store.sequences import SequenceStore

MAX_FRAMES = 2400  # that are searched


def nearest_frames(prm: Prm, play: SequenceStore, game: str, latents: np.ndarray) -> np.ndarray:
    """Frames (T, H, W, 3) for latents (T, D), by cosine. None is from a test episode."""
    names = episodes_by_game(play, "train", "decoder")[game][:MAX_FRAMES]
    videos = [play.sequence(name, "frames")[: MAX_FRAMES // len(names)] for name in names]
    known = F.normalize(torch.cat([prm.encode(video) for video in videos]), dim=1)
    nearest = (known.new_tensor(latents) @ known.T).argmax(1)
    return np.concatenate(videos)[nearest.cpu().numpy()]
