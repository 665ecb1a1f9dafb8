"""What would have happened without an object, by a predictor."""

import numpy as np

from worldloom.cjepa.predictor import SlotPredictor
from worldloom.cjepa.probe_inputs import AFTER, BEFORE
from worldloom.cjepa.probes import SceneProbes

FIRST_DIVERTED_FRAME = 2  # the two before it show a velocity


def imagine_without(
    predictor: SlotPredictor,
    probes: SceneProbes,
    videos: np.ndarray,
    seen_hits: np.ndarray,
    removed: np.ndarray,
    horizon: int,
    diverting_chance: float,
) -> np.ndarray:
    """Slots (B, T + horizon, N, D) for videos (B, T, N, D), each without its slot `removed` (B,).

    `seen_hits` (B, T, N, N) are the videos' collisions. An object keeps its observed track until it
    is diverted: the removed object or a diverted one was seen to hit it, or a diverted one is now
    likelier than `diverting_chance` to. The predictor moves it from there, and moves every object
    after the video's end.
    """
    rows = np.arange(len(videos))
    length = videos.shape[1]
    lead = max(predictor.config.history_span, BEFORE)
    imagined = np.pad(videos, ((0, 0), (lead, horizon), (0, 0), (0, 0)))
    imagined[rows, :, removed] = 0
    gone = np.eye(videos.shape[2], dtype=bool)[removed]
    diverted = np.zeros_like(gone)

    for frame in range(FIRST_DIVERTED_FRAME, length):
        # Up to the next frame's too, since the probe may place a collision a frame late.
        hits = seen_hits[:, frame - 1 : frame + 2].any(1)
        diverted |= (hits & (diverted | gone)[:, None]).any(2) & ~gone
        busy = np.flatnonzero(diverted.any(1))
        if not len(busy):
            continue
        past = imagined[busy, frame : frame + lead]
        future = predictor.rollout(past, AFTER + 1).cpu().numpy()
        window = np.concatenate([past[:, -BEFORE:], future], 1)
        coming = probes.collision_chances(window, BEFORE)[:, BEFORE] > diverting_chance
        diverted[busy] |= (coming & diverted[busy, None]).any(2)
        observed = imagined[busy, lead + frame]
        imagined[busy, lead + frame] = np.where(diverted[busy, :, None], future[:, 0], observed)

    imagined[:, lead + length :] = predictor.rollout(imagined[:, : lead + length], horizon).cpu()
    return imagined[:, lead:]
