"""From each model's step to the whole run: its time, its disk, and what will not fit."""

import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from pydantic import PositiveInt

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import machine_param
from worldloom.recipes.checking import measuring
from worldloom.recipes.checking.jobs import Training, Workload
from worldloom.recipes.checking.loading import Loading, measure_loading
from worldloom.recipes.checking.measuring import BYTES_A_WEIGHT, STORED_BYTES, Measured
from worldloom.recipes.checking.worker import CrashError, OutOfMemoryError, Worker
from worldloom.training.hardware import Hardware

VALIDATION_COST = 1 / 3  # of a training step: it has no backward pass
# The keys of a `train` block that change neither a step's time nor its memory.
SAME_STEP = {
    "init",
    "steps",
    "lr",
    "warmup",
    "final_lr_share",
    "weight_decay",
    "clip",
    "validations",
}
PRELOADED = ["worldloom.recipes.checking.workloads", measuring.__name__, "torch._dynamo"]
COLUMNS = "{:<38}{:>11}{:>11}{:>12}{:>13}{:>13}"
NOT_COUNTED = "Simulating, decoding, scoring, planning and DVC's own work are not in the time."


def size(count: float, units: tuple[str, ...] = ("B", "kB", "MB", "GB", "TB")) -> str:
    power = min(len(units) - 1, int(math.log10(max(1, count * 1.001)) // 3))
    return f"{count / 1000**power:.3g} {units[power]}".strip()


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.{int(seconds < 10 * length)}f} {unit}"
    return f"{seconds:.3g} s"


def _in_a_new_process(
    name: str, measure: Callable[[], Measured], hardware: Hardware
) -> Measured | None:
    """None if it runs out of memory."""
    with Worker(PRELOADED if hardware.torch_device().type == "cpu" else ()) as worker:
        try:
            return worker.call(measure)
        except OutOfMemoryError:
            return None
        except CrashError as error:
            raise WorldloomError(f"{name} could not be run: {error}") from None


def _remedy(job: Training, found: Measured | None, limit: float) -> str:
    if not job.config.steps:
        return "That is its weights alone."
    if found and found.weights * BYTES_A_WEIGHT > limit:
        return "Its weights and optimiser alone are too large, so it needs a smaller model."
    also = "" if job.config.checkpointing else ", or set checkpointing: true"
    return f"In its train block, raise accumulate{also}."


def _about_loading(job: Training, loading: Loading, computing: float) -> Iterator[str]:
    if loading.limits(computing):
        remedy = "hardware.workers" if loading.place != "store" else "the free disk or memory"
        yield (
            f"loading will limit {job.name}: a batch takes {loading.seconds:.3g} s in each of "
            f"{max(1, loading.workers)} thread(s), and a step {computing:.3g} s. Raise {remedy}."
        )
    if loading.place != "memory":
        how = "an unpacked copy on disk" if loading.place == "disk" else "its compressed store"
        yield (
            f"{job.name} reads {size(job.data_bytes)} from {how}. To keep up, each process needs "
            f"{size(loading.nbytes / computing)} of it a second."
        )


@dataclass
class Projection:
    """`limit` is the memory that each of the `processes` may take, in bytes."""

    hardware: Hardware
    processes: int
    limit: float
    seconds: float = 0
    disk: float = 0
    misfits: list[str] = field(default_factory=list)
    _measured: dict[str, Measured | None] = field(default_factory=dict)

    @classmethod
    def on_this_machine(cls) -> Self:
        """With the `hardware` and `processes` of params.yaml."""
        processes = machine_param("processes", PositiveInt)
        hardware = machine_param("hardware", Hardware).for_processes(processes)
        return cls(hardware, processes, measuring.free_memory(hardware.torch_device(), processes))

    def _row(self, name: str, found: Measured | None, count: float, advice: str) -> str:
        if found is None or found.memory > self.limit:
            needs = f"needs about {size(found.memory)}" if found else "ran out of memory"
            self.misfits.append(f"{name} {needs}. {advice}".strip())
        label = "  " + name.partition(": ")[2]
        if found is None or found.seconds is None:
            return COLUMNS.format(label, *["-"] * 4, "cannot run")
        self.seconds += found.seconds * count
        mark = "~" * found.projected
        return COLUMNS.format(
            label,
            size(found.weights, ("", "k", "M", "G")),
            mark + size(found.memory),
            mark + format(found.seconds, ".3g" if found.seconds < 100 else ",.0f"),
            f"{count:,.0f}",
            duration(found.seconds * count),
        )

    def _training(self, job: Training) -> Measured | None:
        """Stages that step one model on one batch are measured once."""
        shape = job.config.model_dump(exclude=SAME_STEP)
        key = repr((job.make, job.inputs, shape, bool(job.config.steps)))
        if key not in self._measured:
            given = job, self.hardware, self.processes, self.limit
            measure = partial(measuring.measure_training, *given)
            self._measured[key] = _in_a_new_process(job.name, measure, self.hardware)
        return self._measured[key]

    def lines(self, recipe: str, work: Workload) -> Iterator[str]:
        yield COLUMNS.format(recipe, "weights", "memory", "s a step", "steps", "time")
        checkpoints, notes = 0, list(work.notes)
        for job in work.trainings:
            config = job.config
            found = self._training(job)
            if found and found.seconds:
                loading = measure_loading(job, self.hardware, self.processes)
                notes += _about_loading(job, loading, found.seconds)
                found = replace(found, seconds=loading.step_seconds(found.seconds))
            validating = VALIDATION_COST * config.validations * config.validation_batches
            steps = job.runs * (config.steps + validating) if config.steps else 0
            yield self._row(f"{recipe}: {job.name}", found, steps, _remedy(job, found, self.limit))
            checkpoints += STORED_BYTES * job.runs * (found.weights if found else 0)
        for each in work.extractions:
            measure = partial(measuring.measure_extraction, each, self.hardware)
            found = _in_a_new_process(each.name, measure, self.hardware)
            yield self._row(
                f"{recipe}: {each.name} (frames)", found, each.frames / self.processes, ""
            )
        stores = work.stores | {"checkpoints": checkpoints}
        self.disk += sum(stores.values())
        yield "  disk: " + "; ".join(
            f"{name} {size(count)}" for name, count in stores.items() if count
        )
        yield from (f"  note: {note}" for note in notes)

    def summary(self) -> Iterator[str]:
        free = shutil.disk_usage(".").free
        yield f"Projected time: {duration(self.seconds)}. {NOT_COUNTED}"
        yield (
            f"Projected disk: {size(self.disk)} before compression, which shrinks frames several "
            f"times. DVC's cache holds a second copy. {size(free)} is free."
        )
        if 2 * self.disk > free:
            self.misfits.append(
                f"The stores and their copies may need {size(2 * self.disk)} of disk."
            )


def check_lines(works: Mapping[str, Workload], projection: Projection) -> Iterator[str]:
    hardware = projection.hardware
    yield (
        f"On {hardware.torch_device().type} in {hardware.resolved_precision()}, with "
        f"{size(projection.limit)} of memory free for each of {projection.processes} process(es). "
        "A figure with ~ is scaled up from fewer rows."
    )
    for recipe, work in works.items():
        yield ""
        yield from projection.lines(recipe, work)
    yield ""
    yield from projection.summary()
