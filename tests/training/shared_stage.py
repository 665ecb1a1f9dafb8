"""A stage for tests/training/test_sharing.py: one step's gradients, of each kind of loss."""

from pathlib import Path

import torch
from helpers import CPU, ROOT, small_savi

from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.config import ObjectiveConfig
from worldloom.cdlam.lam import Lam, SavedLamConfig
from worldloom.cdlam.objective import LamObjective
from worldloom.cjepa.action_model import SavedActionModelConfig
from worldloom.cjepa.action_predictor import ActionPredictor
from worldloom.cjepa.predictor import Predictor, SavedPredictorConfig
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.stage import run
from worldloom.prm.model import Prm, SavedPrmConfig
from worldloom.slots.videosaur.model import VideoSaur, VideoSaurConfig
from worldloom.store.checkpoints import write_tensors
from worldloom.store.folders import staged
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Learner

ROWS = 7  # which two processes cannot split evenly


def frames(*shape):
    return torch.randint(256, (ROWS, *shape, 3), dtype=torch.uint8)


def cases():
    params = read_yaml(ROOT / "src/worldloom/pipeline/presets/small.yaml")
    reason, cdlam, mask = params["reason"], params["cdlam"], {"num_slots": 2, "count": "up_to"}
    lam = Lam(SavedLamConfig(**cdlam["pretrain"]["lam"]["model"], size=(16, 16)))
    terms = ObjectiveConfig(**cdlam["lam"]["objective"] | {"contrast_weight": 1, "free_bits": 1e-3})
    # Each primitive has a row in both processes' halves.
    labels = torch.rand(ROWS, 16, 16) > 0.5, torch.arange(ROWS) % 3, torch.arange(ROWS)
    yield "contrast_and_zero", LamObjective(lam, terms, 2), (frames(2, 16, 16), *labels)
    prm = Prm(SavedPrmConfig(**params["prm"]["model"], size=(32, 32), actions=3))
    yield "variance", prm, (frames(4, 32, 32), torch.randint(3, (ROWS, 4)), torch.arange(ROWS) % 2)
    acwm = Acwm(SavedAcwmConfig(**cdlam["pretrain"]["acwm"]["model"], size=(16, 16), latent_dim=4))
    yield "acwm", acwm, (frames(13, 16, 16), torch.randn(ROWS, 13, 4))
    del reason["predictor"]["relations"]
    predictor = Predictor(SavedPredictorConfig(**reason["predictor"], slot_dim=8, mask=mask))
    yield "cjepa", predictor, (torch.randn(ROWS, 8, 4, 8),)
    shape = SavedActionModelConfig(
        **params["plan"]["predictor"], slot_dim=8, mask=mask, encoder_id=""
    )
    yield (
        "actions",
        ActionPredictor(shape),
        (torch.randn(ROWS, 3, 4, 8), torch.randn(ROWS, 3, 4), torch.randn(ROWS, 3, 10)),
    )
    videosaur = VideoSaur(VideoSaurConfig(**reason["encoders"]["videosaur"]["model"]), 4, 8)
    yield "videosaur", videosaur, (torch.randn(ROWS, 3, 16, 8), torch.rand(ROWS, 3, 16, 16))
    yield "savi", small_savi(), (frames(2, 16, 16),)


def main(out):
    torch.manual_seed(0)
    with staged(Path(out)) as folder:
        for name, model, batch in cases():
            rows = []
            with torch.no_grad():  # some layers start at zero, which would hide those before them
                for weight in model.parameters():
                    weight += 0.01 * torch.randn_like(weight)
            for layer in model.modules():
                layer.register_forward_pre_hook(
                    lambda _, inputs, rows=rows: rows.extend(map(len, inputs[:1]))
                )
            Learner(model, TrainConfig(steps=1, batch_size=ROWS, lr=1, clip=None), CPU).step(
                batch, 0
            )
            gradients = {key: w.grad for key, w in model.named_parameters() if w.grad is not None}
            write_tensors(folder / name, gradients | {"rows": torch.tensor(sum(rows))})


if __name__ == "__main__":
    run(main, distributed=True)
