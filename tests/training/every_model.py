"""A training job for each kind of loss, at toy size. Run as a stage, it saves their gradients."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from helpers import CPU
from projects import study_block

from worldloom.pipeline import processes
from worldloom.pipeline.params import overlaid, read_yaml
from worldloom.pipeline.presets import write_preset
from worldloom.pipeline.stage import run
from worldloom.recipes.workloads import workload_of
from worldloom.store.checkpoints import write_tensors
from worldloom.training.config import TrainConfig
from worldloom.training.learner import Learner, read_logs
from worldloom.training.loading import batches
from worldloom.training.sampling import Rows

ROWS = 7  # which two processes cannot split evenly
NAMES = [
    "reason/encoder videosaur", "reason/encoder videosaur, masks", "reason/encoder savi",
    "reason/cjepa", "reason/published", "reason/tubes", "reason/ocvp_seq", "reason/slotformer_savi",
    "reason/mine", "reason/on videosaur, probes", "reason/on videosaur, parser",
    "aloe/on videosaur, ALOE", "plan/cjepa", "plan/oc_jepa", "plan/oc_dino_wm",
    "cdlam/pretrained LAM", "cdlam/pretrained ACWM", "cdlam/cdlam, Stage 1", "cdlam/cdlam, bridge",
    "cdlam/release, Stage 1", "cdlam/release, Stage 2",
    "prm/prm_stable", "prm/prm_stable, refit", "prm/prm_stable, decoder", "prm/rssm",
]  # fmt: skip


@cache
def jobs():
    with tempfile.TemporaryDirectory() as folder:
        write_preset(Path(folder, "params.yaml"), "toy")
        toy = read_yaml(Path(folder, "params.yaml"))
    predictors = study_block("predictors", "reason")
    predictors["arms"]["slotformer_savi"]["image_loss"]["share"] = 0.4
    tubes = {"mask": {"strategy": "tube", "count": "up_to", "num_slots": 3}}
    mine = {"system": "plugins.systems:Flat", "options": {"slots": 7}}
    predictors["arms"] |= {"tubes": predictors["arms"]["published"] | tubes, "mine": mine}
    painter = {"patch": 8, "transformer": {"layers": 1, "width": 16, "heads": 2, "mlp_dim": 16}}
    flow = {"objective": "rectified_flow", "decoder": {"painter": painter}, "latent_dropout": 0.3}
    # Weights at which the terms on the whole batch are much of the gradient.
    objective = {"contrast_weight": 1, "contrast_schedule": {"final_share": 1}, "kl_weight": 1}
    release = {"reconstruction": "regions", "contrast": "balanced"}
    arms = {"release": {"lam": {"objective": release}, "pretrain_acwm": {"model": flow}}}
    dino_wm = {"system": "dino_wm", "predictor": {"single_frame_share": 0.6}}
    params = overlaid(
        toy,
        {
            "reason": predictors,
            "plan": {"arms": {"oc_dino_wm": dino_wm}},
            "cdlam": {"arms": arms, "lam": {"objective": objective | {"free_bits": 2.02}}},
            "prm": {"arms": {"rssm": {"system": "rssm", "rssm": {"free_nats": 0.01}}}},
        },
    )
    works = {name: workload_of(name, params) for name in ("reason", "plan", "cdlam", "prm")}
    works["aloe"] = workload_of("reason", overlaid(toy, {"reason": {"vqa": {"programs": None}}}))
    return {f"{name}/{job.name}": job for name, work in works.items() for job in work.trainings}


def model_of(name):
    make = jobs()[name].make
    torch.manual_seed(0)
    model = make()
    with torch.no_grad():  # some layers start at zero, which would hide those before them
        for weight in model.parameters():
            weight += 0.01 * torch.randn_like(weight)
        for layer in model.modules():
            if getattr(layer, "padding_idx", None) is not None:
                layer.weight[layer.padding_idx] = 0
    return model


class Counted(Rows):
    read = 0

    def load(self, chosen):
        self.read += len(chosen)
        return super().load(chosen)


def step_of(name, rows=ROWS, **settings):
    """Its gradients, logs and buffers after one step, and the rows that this process read."""
    model = model_of(name)
    sampler = Counted([np.asarray(part) for part in jobs()[name].batch(rows)])
    ((_, batch),) = batches(sampler, 0, rows, range(1))
    learner = Learner(model, TrainConfig(steps=1, batch_size=rows, lr=1, **settings), CPU)
    (logs,) = read_logs([learner.gradients(batch, seed=5)])
    found = {f"gradient.{key}": w.grad for key, w in model.named_parameters() if w.grad is not None}
    found |= {f"log.{key}": torch.tensor(value) for key, value in logs.items()}
    if "Stage 1" in name:
        found |= {"log.steps": model.step, "log.scale": model.mean_square}
    return found | {"rows": torch.tensor(sampler.read)}


def cases():
    """Every model; then the losses that gather, in pieces too, and with fewer rows than ranks."""
    yield from ((name, ROWS, 1) for name in NAMES)
    for name in ("cdlam/release, Stage 1", "prm/prm_stable", "reason/cjepa"):
        yield from ((name, ROWS, 2), (name, 1, 1), (name, 3, 2))


def main():
    for number, (name, rows, accumulate) in enumerate(cases()):
        found = step_of(name, rows, accumulate=accumulate)
        write_tensors(Path(f"{number}-{processes.rank()}"), found)


if __name__ == "__main__":
    run(main, distributed=True)
