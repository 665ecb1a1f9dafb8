"""Each fast path against its plain baseline: python benchmarks/speed.py [NAME...]

Run it in a project where the stages that `make bench` lists are built. It writes the ratios to
reports/bench.json, and the figures behind them to reports/bench_details.json.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import plain
import torch

import worldloom
from worldloom.cjepa.action_model import ActionCjepa
from worldloom.cjepa.config import ActionCjepaConfig, CjepaConfig
from worldloom.cjepa.model import Cjepa
from worldloom.data.sources.folders import find_videos
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.recordings import Recording
from worldloom.data.sources.video import in_blocks, video_frames
from worldloom.data.store.controls import PROPRIO
from worldloom.data.store.folders import read_json, write_json
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.data.worlds.pusht.simulator import Simulator
from worldloom.encoders.extraction import extract_slots, slots_from_videos
from worldloom.evaluation.fdce.foreground import foreground_masks
from worldloom.evaluation.fdce.masks import overlap, resized_masks
from worldloom.evaluation.fdce.sam2_config import SegmenterConfig
from worldloom.evaluation.fdce.segmenter import Segmenter
from worldloom.pipeline.params import PARAMS_FILE, read_yaml, validate
from worldloom.planning.config import PlannerConfig
from worldloom.planning.controller import Controller
from worldloom.planning.goals import read_goals, run_trials, states_of
from worldloom.planning.pusht import PushT
from worldloom.recipes.cdlam import paths as cdlam
from worldloom.recipes.plan import paths as plan
from worldloom.recipes.reason import paths as reason
from worldloom.recipes.reason.params import ReasonParams
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.learner import Learner
from worldloom.training.sampling import batches, stacked
from worldloom.training.windows import split_windows

PARAMS = read_yaml(PARAMS_FILE)
DEFAULT = Hardware(**PARAMS["hardware"] | {"device": "cpu"})
FP32 = Hardware(device="cpu", precision="fp32")
RELEASE: dict[str, Any] = {
    "normalise": False, "residual": False, "slot_dim": 128,
    "transformer": {"layers": 6, "width": 128, "heads": 16, "mlp_dim": 2048},
}  # fmt: skip
TIMED_ROUNDS = 3  # of a plan's 30, which all cost the same
SEARCH_GOALS = 30
SLOT_VIDEOS = 48
MASK_VIDEOS = 6
Figures = dict[str, Any]


def seconds(work: Callable[[], object], repeats: int = 2) -> float:
    """The quickest of some runs. The first also warms up."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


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
        "conditioning": "tokens",
        "egocentric": False,
        "single_frame_share": 0,
        "mask": {"num_slots": 1},
        "encoder_id": "",
    }
    predictor = ActionCjepa(ActionCjepaConfig(**RELEASE | shape)).eval().requires_grad_(False)
    cem = {"samples": 300, "elites": 30, "rounds": TIMED_ROUNDS, "std": 1, "min_std": 0, "limit": 9}
    config = PlannerConfig(
        **PARAMS["plan"]["planner"] | {"horizon": 5, "hold_actions": False, "cem": cem}
    )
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
    predictor = worldloom.load_model(plan.PREDICTORS / "cjepa-0")
    encoder = worldloom.load_model(plan.ENCODERS / PARAMS["plan"]["encoder"])
    goals = read_goals(plan.GOALS)[0][:SEARCH_GOALS]
    task = PushT()
    envs = [task.env(PARAMS["plan"]["decode"]["size"]) for _ in goals.index]
    render = Simulator(PARAMS["plan"]["decode"]["size"]).render
    targets = np.stack(list(goals.goal))
    planner = PARAMS["plan"]["planner"]

    def tried(search: dict[str, int], cold: bool) -> tuple[float, float]:
        config = PlannerConfig(**planner | {"cem": planner["cem"] | search})
        controller = Controller(
            predictor,
            encoder.encode_together,
            encoder.fingerprint(),
            config,
            render(targets),
            targets[:, PROPRIO],
            0,
            encoder.framewise,
        )
        if cold:
            controller.solver = plain.ColdStart(config.cem)
        with DEFAULT.autocast():
            trials = run_trials(
                task,
                envs,
                lambda envs: controller.next_block(
                    render(states_of(envs)), states_of(envs)[:, PROPRIO]
                ),
                goals,
                PARAMS["plan"]["budget"],
                "planning",
            )
        return float(trials.strict_any.mean()), controller.seconds

    wanted, baseline = tried({"samples": 300, "elites": 30, "rounds": 30}, cold=True)
    for factor in (1, 2, 4, 8, 16, 32):
        success, took = tried(
            {key: factor * planner["cem"][key] for key in ("samples", "elites")}, cold=False
        )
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
        sampler = split_windows(Joined(store), ["slots"], frames, 1, DEFAULT.cache_mb)[0]
        for _ in batches(sampler, 0, config.batch_size, range(config.steps)):
            pass

    singly = plain.windows_read_singly(store, frames, np.random.default_rng(0))
    baseline = seconds(lambda: stacked(islice(singly, config.batch_size)), 10)
    return {"ratio": baseline / (seconds(ours) / config.steps)}


BENCHES = {
    "plan": bench_plan,
    "plan_search": bench_plan_search,
    "train": bench_train,
    "slots": bench_slots,
    "masks": bench_masks,
    "loader": bench_loader,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHES):
        sys.exit(f"error: no benchmark named {unknown.pop()}. Choose from {', '.join(BENCHES)}.")
    details_file = Path("reports/bench_details.json")
    details = read_json(details_file) if sys.argv[1:] and details_file.is_file() else {}
    for name in sys.argv[1:] or BENCHES:
        torch.manual_seed(0)
        details[name] = figures = BENCHES[name]()
        print(
            f"{name}: " + ", ".join(f"{key} {value:.3g}" for key, value in figures.items()),
            flush=True,
        )
        write_json(details_file, details)
        write_json(
            Path("reports/bench.json"), {key: found["ratio"] for key, found in details.items()}
        )
