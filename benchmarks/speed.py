"""Each fast path against its plain baseline: python benchmarks/speed.py [NAME...]

Run it in a project where the stages that `make bench` lists are built. It writes the ratios to
reports/bench.json, and the figures behind them to reports/bench_details.json.
"""

import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import plain
import torch
from ruamel.yaml import YAML
from timing import DEFAULT, PARAMS, Figures, PushTGoals, run_benches, seconds

import worldloom
from worldloom.cjepa.action_model import ActionCjepa
from worldloom.cjepa.config import ActionCjepaConfig, CjepaConfig
from worldloom.cjepa.model import Cjepa
from worldloom.cjepa.training import slot_windows
from worldloom.data.sources.folders import find_videos
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.recordings import Recording
from worldloom.data.sources.video import in_blocks, video_frames
from worldloom.data.store.questions import DESCRIPTIVE_CHOICE
from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.encoders.extraction import extract_slots, slots_from_videos
from worldloom.evaluation.fdce.foreground import foreground_masks
from worldloom.evaluation.fdce.masks import overlap, resized_masks
from worldloom.evaluation.fdce.sam2_config import SegmenterConfig
from worldloom.evaluation.fdce.score import fdce
from worldloom.evaluation.fdce.segmenter import Segmenter
from worldloom.evaluation.fdce.tracker import track
from worldloom.pipeline.params import validate
from worldloom.pipeline.presets import preset_text
from worldloom.planning.config import RELEASE_PLANNER, PlannerConfig
from worldloom.planning.controller import Controller
from worldloom.recipes.cdlam import paths as cdlam
from worldloom.recipes.reason import paths as reason
from worldloom.recipes.reason.params import ReasonParams
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.learner import Learner
from worldloom.training.sampling import Sampler, batches, stacked
from worldloom.training.windows import split_windows
from worldloom.vqa.training import QuestionSet, build_aloe

FP32 = Hardware(device="cpu", precision="fp32")
RELEASE: dict[str, Any] = {
    "normalise": False, "residual": False, "slot_dim": 128,
    "transformer": {"layers": 6, "width": 128, "heads": 16, "mlp_dim": 2048,
                    "attention_norm": False},
}  # fmt: skip
TIMED_ROUNDS = 3  # of a plan's 30, which all cost the same
SEARCH_GOALS = 30
SLOT_VIDEOS = 48
MASK_VIDEOS = 6
PAPER_BATCHES = 20
FDCE_FRAMES, FDCE_SIZE = 49, (480, 640)


def compared(baseline: float, ours: Callable[[Hardware], float], unit: str) -> Figures:
    """From the seconds that each way takes, ours with the default precision and with fp32."""
    fast = ours(DEFAULT)
    exact = ours(FP32)
    return {
        "ratio": baseline / fast,
        "fp32_ratio": baseline / exact,
        f"baseline_{unit}": baseline,
        unit: fast,
    }


def bench_plan() -> Figures:
    shape: dict[str, Any] = {
        "history": 3,
        "frameskip": 5,
        "conditioning": "slots",
        "egocentric": False,
        "single_frame_share": 0,
        "mask": {"num_slots": 1},
        "encoder_id": "",
    }
    predictor = ActionCjepa(ActionCjepaConfig(**RELEASE | shape)).eval().requires_grad_(False)
    cem = RELEASE_PLANNER["cem"] | {"rounds": TIMED_ROUNDS}
    config = PlannerConfig(**RELEASE_PLANNER | {"cem": cem})
    now, goal = np.random.default_rng(0).standard_normal((2, 1, 4, 128), np.float32)

    def one_plan(kind: type[Controller], model: Any, hardware: Hardware) -> float:
        proprio = np.zeros((1, 4))
        with hardware.autocast():
            took = seconds(
                lambda: kind(model, torch.from_numpy, "", config, goal, proprio, 0).next_block(
                    now, proprio
                )
            )
        return took * 30 / TIMED_ROUNDS

    baseline = one_plan(plain.ReleaseController, plain.as_released(predictor), FP32)
    return compared(
        baseline, lambda hardware: one_plan(Controller, predictor, hardware), "seconds_a_plan"
    )


def bench_plan_search() -> Figures:
    """Ours doubles the default search until it reaches as many goals as plain CEM does."""
    goals, cem = PushTGoals(SEARCH_GOALS), PARAMS["plan"]["planner"]["cem"]
    cold = goals.controller(samples=300, elites=30, rounds=30)
    cold.solver = plain.ColdStart(cold.config.cem)
    wanted, baseline = goals.tried(cold)
    for factor in (1, 2, 4, 8, 16, 32):
        search = {key: factor * cem[key] for key in ("samples", "elites")}
        success, took = goals.tried(goals.controller(**search))
        if success >= wanted:
            break
    return {
        "ratio": baseline / took if success >= wanted else 0.0,
        "baseline_success": wanted, "success": success,
        "times_the_default_search": factor, "baseline_seconds": baseline, "seconds": took,
    }  # fmt: skip


def bench_train() -> Figures:
    shape: dict[str, Any] = {"history": 6, "future": 10, "frameskip": 2, "mask": {"num_slots": 4}}
    predictor = Cjepa(CjepaConfig(**RELEASE | shape))
    batch = torch.randn(32, 16, 7, 128)
    released = plain.as_released(predictor)
    optimiser = torch.optim.AdamW(released.parameters(), 1e-4)

    def plain_step() -> None:
        optimiser.zero_grad()
        released.loss(batch)[0].backward()
        optimiser.step()

    def ours(hardware: Hardware) -> float:
        learner = Learner(
            predictor, TrainConfig(steps=1, batch_size=len(batch), lr=1e-4, clip=None), hardware
        )
        return seconds(lambda: learner.step((batch,), 1e-4), 4) / len(batch)

    return compared(seconds(plain_step, 4) / len(batch), ours, "seconds_a_sample")


def bench_slots() -> Figures:
    """VideoSAUR alone, which is all that the plain baseline has."""
    encoder = worldloom.load_model(reason.ENCODERS / PARAMS["reason"]["encoder"])
    encoder = getattr(encoder, "coarse", encoder)
    source = Path(validate(ReasonParams, PARAMS).reason.source)
    videos = dict(islice(find_videos(source).items(), SLOT_VIDEOS))
    recordings = {name: Recording(video) for name, video in videos.items()}
    size = tuple(PARAMS["reason"]["decode"]["size"])
    frames = sum(1 for video in videos.values() for _ in video_frames(video))

    def singly() -> None:
        for video in videos.values():
            plain.slots_of(encoder, np.concatenate(list(in_blocks(video_frames(video), size))))

    def direct(hardware: Hardware) -> None:
        with tempfile.TemporaryDirectory() as folder:
            slots_from_videos(encoder, recordings, Path(folder, "slots"), hardware, size=size)

    def through_a_store() -> None:
        with tempfile.TemporaryDirectory() as folder:
            ingest(recordings, Path(folder, "episodes"), size=size)
            episodes = SequenceStore(Path(folder, "episodes"), "episodes")
            extract_slots(encoder, episodes, Path(folder, "slots"), DEFAULT)

    baseline = seconds(singly)
    return compared(
        baseline / frames,
        lambda hardware: seconds(lambda: direct(hardware)) / frames,
        "seconds_a_frame",
    ) | {"storing_frames_ratio": baseline / seconds(through_a_store)}


def bench_masks() -> Figures:
    """The baseline masks two frames of each video, and true masks grade both on those."""
    settings, times = PARAMS["cdlam"]["masks"], [7, 21]
    episodes, truth = (
        SequenceStore(cdlam.DECODED / "robot" / kind, kind) for kind in ("episodes", "truth")
    )
    names = episodes.names("validation")[:MASK_VIDEOS]
    videos = [episodes.sequence(name, "frames")[: settings["frames_per_video"]] for name in names]
    true = np.concatenate([truth.sequence(name, "masks")[times] for name in names])
    ious = []

    def graded(masker: Callable[[np.ndarray], np.ndarray], frames: int) -> float:
        masker(videos[0])
        began = time.perf_counter()
        masks = np.concatenate([masker(video) for video in videos])
        ious.append(float(overlap(resized_masks(masks, true.shape[1:]), true).mean()))
        return (time.perf_counter() - began) / frames

    def ours(hardware: Hardware) -> float:
        segmenter = Segmenter(SegmenterConfig(sam=settings["sam"]), hardware)
        return graded(
            lambda video: np.concatenate(
                list(foreground_masks(video, segmenter, settings["keyframe_every"]))
            )[times],
            sum(map(len, videos)),
        )

    whole = Segmenter(SegmenterConfig(sam=settings["sam"] | {"image_size": 1024}), FP32)
    baseline = graded(lambda video: plain.masks_of_every_frame(video, whole, times), len(true))
    return compared(baseline, ours, "seconds_a_frame") | {"baseline_iou": ious[0], "iou": ious[1]}


def bench_loader() -> Figures:
    """Over one training run's batches, with the time that filling the cache takes."""
    store = SequenceStore(reason.SLOTS / PARAMS["reason"]["encoder"], "slots")
    shape = PARAMS["reason"]["predictor"]
    config = TrainConfig(**PARAMS["reason"]["train"])
    frames = shape["history"] + shape["future"]

    def ours() -> None:
        sampler = split_windows(Joined(store), ["slots"], frames)[0]
        sampler.cache(DEFAULT, config.steps * config.batch_size)
        for _ in batches(sampler, 0, config.batch_size, range(config.steps)):
            pass

    singly = plain.windows_read_singly(store, frames, np.random.default_rng(0))
    baseline = seconds(lambda: stacked(islice(singly, config.batch_size)), 10)
    return {"ratio": baseline / (seconds(ours) / config.steps)}


def _random_slots(path: Path, videos: int, shape: tuple[int, ...]) -> SequenceStore:
    rng = np.random.default_rng(0)
    with write_sequences(path, "slots") as writer:
        for number in range(videos + 1):
            record = {"name": str(number), "split": "train" if number < videos else "validation"}
            writer.add(record, slots=rng.standard_normal(shape, np.float32))
    return SequenceStore(path, "slots")


def _loading(sampler: Sampler, config: TrainConfig) -> tuple[float, float]:
    """Seconds a batch, in one thread: from the store, and from the cache with its share of the
    time that filling it takes."""

    def per_batch() -> float:
        began = time.perf_counter()
        for _ in batches(sampler, 0, config.batch_size, range(PAPER_BATCHES)):
            pass
        return (time.perf_counter() - began) / PAPER_BATCHES

    baseline = per_batch()
    filling = seconds(lambda: sampler.cache(DEFAULT, config.steps * config.batch_size), 1)
    return baseline, per_batch() + filling / config.steps


def bench_paper_loading() -> Figures:
    """On made-up slots of the `paper` preset's count and shapes. The ratio is the lesser one."""
    paper = validate(ReasonParams, YAML(typ="safe").load(preset_text("paper")))
    world, vqa, layout = paper.reason.world, paper.reason.vqa, paper.layout(paper.reason.encoder)
    arm, shape = paper.arm("cjepa"), (layout.num_slots or 0, layout.slot_dim or 0)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        slots, futures = (
            _random_slots(Path(folder, str(frames)), world.videos.train, (frames, *shape))
            for frames in (world.frames, paper.reason.rollout.frames)
        )
        kinds = pd.DataFrame({"question_type": ["predictive", *["descriptive"] * 14]})
        table = pd.DataFrame({"episode": slots.names("train")}).merge(kinds, "cross")
        table = table.assign(
            split="train", question="What?", choice="", choice_id=DESCRIPTIVE_CHOICE, answer="1"
        )
        model = build_aloe(vqa.model, table, shape, True)
        found = {
            "aloe": _loading(QuestionSet(model, table, slots, futures), vqa.train),
            "predictor": _loading(slot_windows(arm, Joined(slots), ["slots"])[0], arm.train),
        }
    figures = {"ratio": min(baseline / ours for baseline, ours in found.values())}
    for name, (baseline, ours) in found.items():
        figures |= {f"baseline_{name}_seconds": baseline, f"{name}_seconds": ours}
    return figures


def bench_fdce() -> Figures:
    """Tracking and scoring a textured square that slides. The errors are from its true motion."""
    rng, (height, width), side = np.random.default_rng(0), FDCE_SIZE, FDCE_SIZE[0] // 4
    ground, square = (
        cv2.resize(rng.integers(256, size=(h // 8, w // 8, 3), dtype=np.uint8), (w, h))
        for h, w in ((height, width), (side, side))
    )
    corners = side + np.arange(FDCE_FRAMES)[:, None] * [5, 2]
    frames = [ground.copy() for _ in corners]
    for frame, (x, y) in zip(frames, corners, strict=True):
        frame[y : y + side, x : x + side] = square
    true = corners[:, None] + rng.uniform(0.1 * side, 0.9 * side, (16, 2))
    mask = (frames[0] != ground).any(2)
    errors: dict[str, float] = {}

    def timed(name: str, follow: Callable[[], np.ndarray]) -> float:
        return seconds(lambda: errors.update({name: fdce(follow(), true)})) / FDCE_FRAMES

    baseline = timed("baseline_error", lambda: plain.chained_flow(frames, true[0]))
    ours = timed("error", lambda: track(frames, true[0], mask).points)
    return {
        "ratio": baseline / ours, "baseline_seconds_a_frame": baseline, "seconds_a_frame": ours
    } | errors  # fmt: skip


BENCHES = {
    "plan": bench_plan,
    "plan_search": bench_plan_search,
    "train": bench_train,
    "slots": bench_slots,
    "masks": bench_masks,
    "fdce": bench_fdce,
    "loader": bench_loader,
    "paper_loading": bench_paper_loading,
}

if __name__ == "__main__":
    run_benches(BENCHES)
