"""The one training loop. A model is called on a batch, and returns its loss and what to log."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from worldloom.nn.distributed import average_gradients
from worldloom.nn.kernels import keep_freed_memory
from worldloom.pipeline import processes
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.store.folders import write_no_curves
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.optimiser import Optimiser
from worldloom.training.snapshots import Snapshots

Batch = tuple[Tensor, ...]


@dataclass
class _History:
    """How far a run has come: its logs since the last validation, and a row for each validation."""

    step: int = 0
    sums: dict[str, float] = field(default_factory=dict)
    rows: list[dict[str, float]] = field(default_factory=list)

    def add(self, logs: dict[str, float]) -> None:
        self.step += 1
        self.sums = {key: self.sums.get(key, 0.0) + value for key, value in logs.items()}

    def validated(self, scores: dict[str, float]) -> None:
        steps = self.step - (self.rows[-1]["step"] if self.rows else 0)
        row = {f"train/{key}": total / steps for key, total in self.sums.items()}
        row |= {f"validation/{key}": value for key, value in scores.items()}
        self.rows.append({"step": self.step} | row)
        self.sums = {}

    def best(self) -> dict[str, float]:
        return min(self.rows, key=lambda row: row["validation/loss"])


def _require_finite(loss: float, label: str, when: str) -> None:
    if not math.isfinite(loss):
        raise WorldloomError(
            f"{label}: the loss became {loss} {when}, so training stopped and nothing was saved. "
            "Lower the learning rate (lr), or set hardware.precision to fp32."
        )


class Learner:
    """A model with a `loss` method, on its device and with its optimiser."""

    def __init__(self, model: Any, config: TrainConfig, hardware: Hardware) -> None:
        torch.set_flush_denormal(True)  # sharp softmaxes make denormals, which are slow on a CPU
        keep_freed_memory()
        self.device = hardware.torch_device()
        self.config = config
        self.autocast = hardware.autocast()
        self.model = model.to(self.device).train()
        self.optimiser: Any = Optimiser(model, config.optimizer == "muon", config.weight_decay)
        self.scaler = torch.GradScaler(
            self.device.type, enabled=hardware.resolved_precision() == "fp16"
        )

    def _loss(self, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        with self.autocast:
            loss, terms = self.model.loss(*(part.to(self.device) for part in batch))
        values = torch.stack([value.detach().float() for value in (loss, *terms.values())])
        return loss, dict(zip(("loss", *terms), values.tolist(), strict=True))

    def step(self, batch: Batch, lr: float) -> dict[str, float]:
        """Update the model, and return the batch's logs. The gradients stay until the next step."""
        self.optimiser.zero_grad()
        loss, logs = self._loss(batch)
        self.scaler.scale(loss).backward()
        average_gradients(self.optimiser.weights)
        self.scaler.unscale_(self.optimiser)
        if self.config.clip:
            nn.utils.clip_grad_norm_(
                self.optimiser.weights,
                self.config.clip,
                foreach=True if self.device.type == "cpu" else None,
            )
        self.scaler.step(self.optimiser, lr)
        self.scaler.update()
        return logs

    @torch.no_grad()
    def validate(self, batches: Sequence[Batch]) -> dict[str, float]:
        """Masks and noise are drawn alike each time, so that a lower loss means a better model."""
        self.model.eval()
        torch.manual_seed(0)
        logs = [self._loss(batch)[1] for batch in batches]
        self.model.train()
        return {key: sum(entry[key] for entry in logs) / len(logs) for key in logs[0]}


class _Curves:
    """DVCLive's files, which the first process writes."""

    def __init__(self, folder: Path, part: str) -> None:
        from dvclive import Live  # here, so that reading a config does not pay for it

        self.prefix = part and f"{part}/"
        self.live = None
        if not processes.rank():
            self.live = Live(str(folder), resume=bool(part), dvcyaml=None, save_dvc_exp=False)

    def log(self, rows: Iterable[dict[str, float]]) -> None:
        if not self.live:
            return
        for row in rows:
            self.live.step = int(row["step"])
            for key in [key for key in row if key != "step"]:
                self.live.log_metric(self.prefix + key, row[key])


def _seed(value: int, device: torch.device) -> None:
    # torch.manual_seed also queues the seed for every kind of GPU, which is slow.
    (torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed)(value)


@dataclass(frozen=True)
class Run:
    """Where and with which seed something trains, and the folder for its curves."""

    hardware: Hardware
    seed: int
    curves: Path

    def train(
        self,
        model: nn.Module,
        batches: Iterable[Iterator[Batch]],
        config: TrainConfig,
        part: str = "",
    ) -> dict[str, float]:
        """Minimise `model.loss(*batch)`, and leave the model at its best validation loss.

        `batches` are the training ones, then the validation ones. Both must come out the same on
        every run, and not draw on torch's generator. Returns the best step and its validation logs.
        A stage's second model is a named `part`, whose curves join those of the first.
        """
        if not any(weight.requires_grad for weight in model.parameters()):
            write_no_curves(self.curves)  # a user's model may be a fixed rule
            model.eval()
            return {}
        training, validation = batches
        label = f"{self.curves.parent.name} {self.curves.name} {part}".strip()
        learner = Learner(model, config, self.hardware)
        curves = _Curves(self.curves, part)
        held_out = list(islice(validation, config.validation_batches))
        checks = {
            math.ceil(config.steps * (n + 1) / config.validations)
            for n in range(config.validations)
        }
        snapshots = Snapshots(str(self.curves / part))
        history = _History()
        best = dict[str, Tensor]()
        if saved := snapshots.load():
            details, groups = saved
            history = _History(**details["history"])
            best = groups["best"]
            model.load_state_dict(groups["model"])
            learner.scaler.load_state_dict(details["scaler"])
            for key, value in learner.optimiser.state.items():
                value.copy_(groups["optimiser"][key])
            curves.log(history.rows)
            print(f"{label}: resuming after step {history.step} of {config.steps}")
            if history.step < config.steps:
                for _ in progress(range(history.step), "passing over used batches", "batch"):
                    next(training)

        with progress(range(history.step + 1, config.steps + 1), label, "step") as bar:
            for step in bar:
                _seed(self.seed * 1_000_003 + step, learner.device)
                logs = learner.step(next(training), config.lr * config.lr_share(step - 1))
                _require_finite(logs["loss"], label, f"at step {step}")
                history.add(logs)
                if step in checks:
                    scores = learner.validate(held_out)
                    _require_finite(scores["loss"], label, f"on validation data at step {step}")
                    history.validated(scores)
                    curves.log(history.rows[-1:])
                    bar.set_postfix({"validation loss": scores["loss"]}, refresh=False)
                    if history.best()["step"] == step:
                        best = {k: v.to("cpu", copy=True) for k, v in model.state_dict().items()}
                if snapshots.is_due() or step == config.steps:
                    snapshots.save(
                        step,
                        {"history": asdict(history), "scaler": learner.scaler.state_dict()},
                        {
                            "model": model.state_dict(),
                            "best": best,
                            "optimiser": learner.optimiser.state,
                        },
                    )
        learner.optimiser.zero_grad()
        model.load_state_dict(best)
        model.cpu().eval()
        torch.manual_seed(
            self.seed
        )  # a resumed run has drawn less, and what follows must not see that
        return {
            key.removeprefix("validation/"): value
            for key, value in history.best().items()
            if not key.startswith("train/")
        }
