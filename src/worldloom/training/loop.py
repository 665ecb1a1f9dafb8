"""The one training loop, which saves as it goes so that an interrupted run can resume."""

import math
import shutil
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from worldloom.data.store.checkpoints import write_tensors
from worldloom.data.store.folders import fresh_progress, staged, write_no_curves
from worldloom.data.store.manifests import read_manifest, write_manifest
from worldloom.pipeline import processes
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.training.config import TrainConfig
from worldloom.training.curves import Curves
from worldloom.training.fine_tuning import require_started
from worldloom.training.hardware import Hardware
from worldloom.training.learner import Learner, Logs, read_logs
from worldloom.training.sampling import Sampler, batches, worker_count

MIN_SECONDS = 2
WORK_PER_SAVING = 100  # so that saving takes a hundredth of the time


class Snapshots:
    """A training's saved progress. Outside a stage, nothing is saved."""

    def __init__(self, label: str) -> None:
        self._folder = fresh_progress(label)
        self._due = time.monotonic() + MIN_SECONDS

    def _saved(self) -> list[Path]:
        found = self._folder.glob("step-*") if self._folder else ()
        return sorted(found, key=lambda path: int(path.name.removeprefix("step-")))

    def load(self) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]] | None:
        """The newest snapshot's details and groups of tensors, if there is one."""
        found = None
        for path in self._saved()[-1:]:
            try:
                details = read_manifest(path, "snapshot")
            except WorldloomError as error:
                shutil.rmtree(path.parent, ignore_errors=True)
                raise WorldloomError(
                    f"{error}. That progress is dropped: run `dvc repro` again."
                ) from None
            found = details, {file.stem: load_file(file) for file in path.glob("*.safetensors")}
        processes.wait_for_all()  # or a quick process could save before a slow one has loaded
        return found

    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def save(
        self, step: int, details: dict[str, Any], groups: dict[str, dict[str, Tensor]]
    ) -> None:
        began = time.monotonic()
        if self._folder and not processes.rank():
            with staged(self._folder / f"step-{step}") as folder:
                for name, tensors in groups.items():
                    write_tensors(folder / f"{name}.safetensors", tensors)
                write_manifest(folder, "snapshot", details)
            for older in self._saved()[:-1]:
                shutil.rmtree(older)
        self._due = time.monotonic() + max(
            MIN_SECONDS, WORK_PER_SAVING * (time.monotonic() - began)
        )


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
        """Step 0 is no candidate, as a loss whose weights follow a schedule may be least there."""
        rows = [row for row in self.rows if row["step"]] or self.rows
        return min(rows, key=lambda row: row["validation/loss"])


def log_interval(device: torch.device) -> int:
    """Steps between readings of the logs, each of which makes the host wait for a GPU."""
    return 1 if device.type == "cpu" else 25


def _require_finite(loss: float, label: str, when: str) -> None:
    if not math.isfinite(loss):
        raise WorldloomError(
            f"{label}: the loss became {loss} {when}, so training stopped and nothing was saved. "
            "Lower the learning rate (lr), or set hardware.precision to fp32."
        )


class _Progress:
    """All that a run must keep to go on after an interruption."""

    def __init__(self, learner: Learner, episodes: int, label: str) -> None:
        self.learner = learner
        self.history = _History()
        self.best: dict[str, Tensor] = {}
        self.seen = torch.zeros(episodes, dtype=torch.bool)
        self.snapshots = Snapshots(label)
        if saved := self.snapshots.load():
            details, groups = saved
            self.history = _History(**details["history"])
            self.best = groups["best"]
            self.seen = groups["data"]["seen"].clone()
            learner.model.load_state_dict(groups["model"])
            learner.scaler.load_state_dict(details["scaler"])
            learner.optimisers.restore(groups["optimiser"])

    def validated(self, scores: dict[str, float]) -> None:
        self.history.validated(scores)
        if self.history.best()["step"] == self.history.step > 0:
            weights = self.learner.model.state_dict()
            self.best = {key: value.to("cpu", copy=True) for key, value in weights.items()}

    def save(self) -> None:
        details = {"history": asdict(self.history), "scaler": self.learner.scaler.state_dict()}
        groups = {
            "model": self.learner.model.state_dict(),
            "best": self.best,
            "optimiser": self.learner.optimisers.tensors(),
            "data": {"seen": self.seen},
        }
        self.snapshots.save(self.history.step, details, groups)


@dataclass(frozen=True)
class Run:
    """Where and with which seed something trains, and the folder for its curves.

    Each training adds to `seen` how many of its episodes it drew on.
    """

    hardware: Hardware
    seed: int
    curves: Path
    seen: dict[str, Any] = field(default_factory=dict)

    def train(
        self, model: nn.Module, samplers: Iterable[Sampler], config: TrainConfig, part: str = ""
    ) -> dict[str, float]:
        """Minimise `model.loss(*batch)`, and leave the model at its best validation loss.

        The `samplers` are for training, then for validation. Returns the best step and its
        validation logs. A stage's second model is a named `part`, whose curves join the first's.
        With no steps, the model is only validated.
        """
        require_started(model, config)
        if not any(weight.requires_grad for weight in model.parameters()):
            write_no_curves(self.curves)  # a user's model may be a fixed rule
            model.eval()
            return {}
        training, validation = samplers
        state = _Progress(
            Learner(model, config, self.hardware), training.episodes, str(self.curves / part)
        )
        with closing(Curves(self.curves, part)) as curves:
            self._run_steps(state, training, validation, curves, part)
        if config.steps:
            model.load_state_dict(state.best)
        state.learner.release()
        # A resumed run has sampled less, and what follows must not see that.
        torch.manual_seed(self.seed)
        if training.episodes:
            count = {"seen": int(state.seen.sum()), "of": training.episodes, "unit": training.unit}
            self.seen[part] = count | ({"init": config.init.path} if config.init else {})
        best = state.history.best().items()
        return {k.removeprefix("validation/"): v for k, v in best if not k.startswith("train/")}

    def _run_steps(
        self, state: _Progress, training: Sampler, validation: Sampler, curves: Curves, part: str
    ) -> None:
        learner, history = state.learner, state.history
        config = learner.config
        label = f"{self.curves.parent.name} {self.curves.name} {part}".strip()
        if history.step:
            curves.log(history.rows)
            print(f"{label}: resuming after step {history.step} of {config.steps}")
        loaded = batches(validation, self.seed, config.batch_size, range(config.validation_batches))
        held_out = [batch for _, batch in loaded]
        if not history.step and (config.init or not config.steps):
            scores = learner.validate(held_out)
            if not math.isfinite(scores["loss"]):
                start = config.init.path if config.init else "its first weights"
                raise WorldloomError(f"{label}: the validation loss of {start} is {scores['loss']}")
            state.validated(scores)
            curves.log(history.rows)
        if not config.steps:
            return
        count = config.validations
        checks = {math.ceil(config.steps * (n + 1) / count) for n in range(count)}
        log_steps = log_interval(learner.device)
        steps = range(history.step, config.steps)
        training.cache(self.hardware, len(steps) * config.batch_size)
        workers = worker_count(training.in_memory, self.hardware, processes.local_count())
        pinned = learner.device.type == "cuda"
        unread: list[Logs] = []
        with (
            closing(
                batches(training, self.seed, config.batch_size, steps, workers, pinned)
            ) as loaded,
            progress(loaded, label, "step", len(steps)) as bar,
        ):
            for step, (episodes, batch) in enumerate(bar, steps.start + 1):
                lr = config.lr * config.lr_share(step - 1)
                unread.append(learner.step(batch, lr, self.seed * 1_000_003 + step))
                if training.episodes:
                    state.seen.numpy()[episodes] = True
                if step % log_steps and step not in checks:
                    continue
                for logs in read_logs(unread):
                    _require_finite(logs["loss"], label, f"at step {history.step + 1}")
                    history.add(logs)
                unread.clear()
                if step in checks:
                    scores = learner.validate(held_out)
                    _require_finite(scores["loss"], label, f"on validation data at step {step}")
                    state.validated(scores)
                    curves.log(history.rows[-1:])
                    bar.set_postfix({"validation loss": scores["loss"]}, refresh=False)
                if state.snapshots.is_due() or step == config.steps:
                    state.save()
