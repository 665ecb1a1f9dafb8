"""The one training loop. A model is called on a batch, and returns its loss and what to log."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from worldloom.errors import WorldloomError
from worldloom.params import Section
from worldloom.progress import progress
from worldloom.training.hardware import Hardware
from worldloom.training.muon import Muon

Batch = tuple[Tensor, ...]
Loss = tuple[Tensor, dict[str, Tensor]]


class TrainConfig(Section):
    steps: PositiveInt
    batch_size: PositiveInt
    lr: PositiveFloat
    optimizer: Literal["adamw", "muon"] = "adamw"
    warmup: float = Field(default=0.05, ge=0, lt=1)
    decay: Literal["cosine", "exponential"] = "cosine"
    final_lr_share: float = Field(default=0.02, ge=0, le=1)
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = 1.0
    validations: PositiveInt = 8
    validation_batches: PositiveInt = 8

    def lr_share(self, step: int) -> float:
        """The learning rate at `step`, as a share of the peak."""
        warm = self.warmup * self.steps
        if step + 1 < warm:
            return (step + 1) / warm
        done = min(1.0, max(0.0, step - warm) / max(1, self.steps - 1 - warm))
        if self.decay == "exponential":
            return float(self.final_lr_share**done)
        return self.final_lr_share + (1 - self.final_lr_share) * (1 + math.cos(math.pi * done)) / 2


class _Objective(nn.Module):
    """Runs `model.loss` as a forward pass, which is what Accelerate wraps and autocasts."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *batch: Tensor) -> Loss:
        loss, logs = self.model.loss(*batch)
        return loss, {"loss": loss.detach()} | {key: value.detach() for key, value in logs.items()}


def _optimizer(model: nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    if config.optimizer == "muon":
        return Muon(model, config.lr, config.weight_decay)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    return torch.optim.AdamW(weights, config.lr, weight_decay=config.weight_decay, fused=True)


def _means(logs: Sequence[dict[str, Tensor]]) -> dict[str, float]:
    values = defaultdict(list)
    for entry in logs:
        for key, value in entry.items():
            values[key].append(value.float())
    return {key: torch.stack(series).mean().item() for key, series in values.items()}


def _validate(objective: nn.Module, batches: Sequence[Batch], device: Any) -> dict[str, float]:
    """Masks and noise are drawn alike each time, so that a lower loss means a better model."""
    objective.eval()
    with torch.no_grad():
        torch.manual_seed(0)
        logs = [objective(*(part.to(device) for part in batch))[1] for batch in batches]
    objective.train()
    return _means(logs)


def _require_finite(loss: float, label: str, when: str) -> None:
    if not math.isfinite(loss):
        raise WorldloomError(
            f"{label}: the loss became {loss} {when}, so training stopped and nothing was saved. "
            "Lower the learning rate (lr), or set hardware.precision to fp32."
        )


def train(
    model: nn.Module,
    batches: Iterator[Batch],
    validation_batches: Iterator[Batch],
    config: TrainConfig,
    *,
    hardware: Hardware,
    seed: int,
    label: str,
    curves: Path,
    criterion: str = "loss",
) -> dict[str, float]:
    """Minimise `model.loss(*batch)`, and leave the model at its best validation `criterion`.

    Returns that checkpoint's validation logs and step. DVCLive curves go to the folder `curves`.
    """
    # Imported here so that reading a config does not pay for them.
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState
    from dvclive import Live

    # Accelerate keeps its first settings for the whole process unless told to forget them.
    AcceleratorState._reset_state(reset_partial_state=True)
    precision = hardware.resolved_precision()
    accelerator = Accelerator(
        cpu=hardware.torch_device().type == "cpu",
        mixed_precision="no" if precision == "fp32" else precision,
    )
    torch.set_flush_denormal(True)  # sharp softmaxes make denormals, which are slow on a CPU
    model.to(accelerator.device).train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    objective, optimizer = accelerator.prepare(_Objective(model), _optimizer(model, config))
    held_out = [next(validation_batches) for _ in range(config.validation_batches)]
    checks = {
        math.ceil(config.steps * (n + 1) / config.validations) for n in range(config.validations)
    }
    best: dict[str, float] = {}
    best_weights: dict[str, Tensor] = {}
    recent = []

    live = Live(str(curves), dvcyaml=None, save_dvc_exp=False)
    with progress(range(1, config.steps + 1), label, "step") as bar:
        for step in bar:
            torch.manual_seed(seed * 1_000_003 + step)
            for group in optimizer.param_groups:
                group["lr"] = config.lr * config.lr_share(step - 1)
            loss, logs = objective(*(part.to(accelerator.device) for part in next(batches)))
            _require_finite(loss.item(), label, f"at step {step}")
            accelerator.backward(loss)
            if config.clip:
                accelerator.clip_grad_norm_(weights, config.clip)
            optimizer.step()
            optimizer.zero_grad()
            recent.append(logs)
            if step not in checks:
                continue

            scores = _validate(objective, held_out, accelerator.device)
            _require_finite(scores["loss"], label, f"on validation data at step {step}")
            live.step = step
            for split, values in (("train", _means(recent)), ("validation", scores)):
                for key, value in values.items():
                    live.log_metric(f"{split}/{key}", value)
            recent.clear()
            bar.set_postfix({f"validation {criterion}": scores[criterion]}, refresh=False)
            if not best or scores[criterion] < best[criterion]:
                best = scores | {"step": step}
                best_weights = {k: v.to("cpu", copy=True) for k, v in model.state_dict().items()}
    live.make_summary()
    model.load_state_dict(best_weights)
    model.cpu().eval()
    return best


@dataclass(frozen=True)
class Run:
    """Where and with which seed something trains, and the folder for its curves."""

    hardware: Hardware
    seed: int
    curves: Path

    def train(
        self, model: nn.Module, batches: Iterable[Iterator[Batch]], config: TrainConfig
    ) -> dict[str, float]:
        """`train`, on `batches`: first the training ones, then the validation ones."""
        (training, validation), label = batches, f"{self.curves.parent.name} {self.curves.name}"
        return train(
            model, training, validation, config,
            hardware=self.hardware, seed=self.seed, label=label, curves=self.curves,
        )  # fmt: skip
