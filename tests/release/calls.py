"""A user's calls on each stored model. `record.py` stores what they return in the release.

`.numpy()` marks the calls that return a tensor.
"""

import numpy as np
import pytest
import torch
from release import own_systems

import worldloom

GAME = "second"
# By predictor, the encoder that it names by a hash of that one's weights and their keys.
PLANNERS = {
    "action-tokens": "colours",
    "action-concatenated": "videosaur-clustering",
    "action-plain": "videosaur-plain",
    "dino_wm-patches": "patches",
    "dino_wm-slots": "savi-clustering",
    "dino_wm-published": "savi-plain",
    "action-poses": "poses",
    "action-box": "colours",
    "action-discrete": "colours",
    "action-own": "own_encoder",
}
OTHER_TASKS = ("action-box", "action-discrete")  # the rest steer Push-T
SYSTEMS = {
    "own_encoder": own_systems.Encoder,
    "own_predictor": own_systems.Predictor,
    "reasoner-own": own_systems.Predictor,
    "action-own": own_systems.ActionPredictor,
}
# All of them, so that a new default changes no recorded action.
PLANNER_OPTIONS = {
    "horizon": 2, "execute": 1, "shrink_horizon": True, "hold_actions": False, "path_weight": 0.5,
    "proprio_weight": 0.1, "solver": "cem",
    "cem": {
        "samples": 6, "elites": 2, "rounds": 2, "min_gain": None, "std": 18, "min_std": 1,
        "limit": 45,
    },
}  # fmt: skip


def load(path):
    return worldloom.load_model(path, system=SYSTEMS.get(path.name))


def _slot_encoder(model, given):
    slots = model.encode(given["scene"])
    return {"encode": slots.numpy(), "segment": model.segment(slots, (20, 28))}


def _geometry(model, given):
    return _slot_encoder(model, given) | {"labels": model.labels(given["scene"])}


def _sam2(model, given):
    """Its other calls need SAM 2's own weights."""
    return {"segment": model.segment(given["objects"][0], (20, 28))}


def _annotated(model, given):
    with pytest.raises(worldloom.WorldloomError, match="annotations"):
        model.encode(given["scene"])
    return {"slots": np.array(model.config.num_slots)}


def _colours(model, given):
    return {"encode": model.encode(given["scene"]).numpy(), "labels": model.labels(given["scene"])}


def _patches(model, given):
    return {"encode": model.encode(given["scene"]).numpy()}


def _slots_for(model, given):
    """Slots that start with geometry are the wider ones."""
    return given["slots" if model.config.slot_dim == given["slots"].shape[-1] else "objects"]


def _predictor(model, given):
    slots = torch.from_numpy(_slots_for(model, given)[:2])
    return {
        "call": model(slots[:, : model.config.history]).numpy(),
        "rollout": model.rollout(slots, 5).numpy(),
        "rollout of an array": model.rollout(slots=slots[0].numpy(), frames=3).numpy(),
    }


def _action_predictor(model, given):
    slots, proprio = model(
        *(torch.from_numpy(given[name]) for name in ("history", "proprio", "action_blocks"))
    )
    return {"slots": slots.numpy(), "proprio": proprio.numpy()}


def _answers(model, given):
    texts = given["questions"].tolist(), given["choices"].tolist()
    rows = list(zip(_slots_for(model, given), *texts, strict=False))
    return {
        "answer": np.array([model.answer(slots, question) for slots, question, _ in rows]),
        "choice": np.array([model.answer(*row) for row in rows]),
    }


def _lam(model, given):
    return {"encode": model.encode(given["frames"]).numpy()}


def _acwm(model, given):
    return {
        "frames": model.rollout(given["frames"][0], given["latents"][0]),
        "frames of a batch": model.rollout(given["frames"][:2], given["latents"][:, :1], seed=3),
    }


def _true_commands(model, given):
    return {"call": model(given["commands"]).numpy()}


def _bridge(model, given):
    return _true_commands(model, given) | {"estimate": model.estimate(given["latents"][0]).numpy()}


def _prm(model, given):
    return {
        "encode": model.encode(given["frames"]).numpy(),
        "rollout": model.rollout(given["frames"][:2], given["moves"]).numpy(),
    }


def _rssm(model, given):
    """It has no public method, so only these internal ones can show that its weights are in place.

    If they are renamed, follow them here.
    """
    frames, moves = torch.from_numpy(given["frames"])[None], torch.from_numpy(given["moves"])[:1]
    found = {}
    for game in model.config.games:
        states = model.for_game(game).observe(frames, moves)
        found[game] = model.for_game(game).imagine(states[:, -1], moves).numpy()
    return found


def _prm_decoder(model, given):
    return {"frames": model.decode(given["latents"][:, :2], GAME)}


# By the part of a checkpoint's name before the hyphen.
CALLS = {
    "videosaur": _slot_encoder,
    "savi": _slot_encoder,
    "own_encoder": _slot_encoder,
    "geometry": _geometry,
    "sam2": _sam2,
    "annotated": _annotated,
    "poses": _colours,
    "colours": _colours,
    "patches": _patches,
    "cjepa": _predictor,
    "relational": _predictor,
    "own_predictor": _predictor,
    "slotformer": _predictor,
    "ocvp_seq": _predictor,
    "action": _action_predictor,
    "dino_wm": _action_predictor,
    "aloe": _answers,
    "reasoner": _answers,
    "lam": _lam,
    "acwm": _acwm,
    "bridge": _bridge,
    "true_commands": _true_commands,
    "prm": _prm,
    "rssm": _rssm,
    "prm_decoder": _prm_decoder,
}


def outputs_of(name, model, given):
    return CALLS[name.partition("-")[0]](model, given)


def planned_actions(checkpoints, name, given):
    """Two blocks of actions, so that the second plan starts from the first."""
    predictor, encoder = (load(checkpoints / n) for n in (name, PLANNERS[name]))
    *frames, goal = given["scene"]
    planner = worldloom.Planner(
        predictor, encoder, goal, goal_position=(300, 200), seed=1, **PLANNER_OPTIONS
    )
    if name in OTHER_TASKS:
        return np.stack([planner.act(frame, proprio=(250, 240, 3, -2)) for frame in frames])
    return np.stack([planner.act(frame, (250, 240), (3, -2)) for frame in frames])
