"""Write the fixtures of a release, with that release's own code. From the repository's root:

    source=$(mktemp -d) && git archive 2fde451 | tar -x -C "$source"
    PYTHONPATH="$source/src:tests" python tests/release/record.py tests/release/2fde451

It takes a few minutes. The fixtures stand for what users hold, so never record them again to make
a test pass. This is the only file here that may import the release's internal modules.
"""

import json
import pickle
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import torch
from release.calls import GAME, PLANNERS, outputs_of, planned_actions
from release.forked import forked_worldloom
from release.graphs import build, edit_params, read_yaml, stages_of
from worldloom.graph import GRAPH_ROOT
from worldloom.models import MODELS
from worldloom.presets import preset_names

import worldloom
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm.params import PrmParams
from worldloom.recipes.reason.params import ReasonParams
from worldloom.store.sequences import SequenceStore
from worldloom.store.video_files import write_video

RECIPES = {"reason": ReasonParams, "plan": PlanParams, "cdlam": CdlamParams, "prm": PrmParams}
RESULTS = ("results.parquet", "claims.json", "claims_left_out.json", "metrics.json")

SLOTS, SLOT_DIM, LATENT_DIM, SIZE = 4, 8, 4, (16, 24)
WORDS = ["what", "colour", "is", "the", "cube", "sphere", "hits", "leaves"]
TRANSFORMER = {"layers": 1, "width": 12, "heads": 2, "mlp_dim": 6}
AS_WIDE_AS_A_SLOT = TRANSFORMER | {"layers": 2, "width": SLOT_DIM, "head_dim": 3}
BACKBONE = {"model": "facebook/dinov2-small", "image_size": 28, "blocks": 1}
LAYERS = {"moving": 2, "channels": 2, "transformer": TRANSFORMER}
PAINTER = {"patch": 4, "transformer": TRANSFORMER}


def encoders():
    """By checkpoint, the kind of model and its config. So are the next three."""
    features = {"backbone": BACKBONE, "backbone_width": 384, "coherent_axes": 6}
    videosaur = {
        "num_slots": SLOTS, "slot_dim": SLOT_DIM, "clip_frames": 2, "first_iterations": 2,
        "iterations": 1, "mixer_blocks": 0, "decoder_widths": [6], "similarity_weight": 0.1,
        "temperature": 0.15, "clustering_start": True, "relink_cosine": 0.6,
        "drop_duplicates": {"similarity": 0.9, "distance": 0.1},
    }  # fmt: skip
    published = {
        "mixer_blocks": 1, "clustering_start": False, "drop_duplicates": None, "relink_cosine": None
    }  # fmt: skip
    savi = {
        "num_slots": SLOTS, "slot_dim": SLOT_DIM, "image_size": 16, "clip_frames": 2,
        "iterations": 2, "channels": 4, "encoder_kernels": [3, 3], "encoder_stride": 2,
        "decoder_kernel": 3, "decoder_strides": [1, 2], "kl_weight": 1e-4, "clustering_start": True,
    }  # fmt: skip
    return {
        "videosaur-clustering": ("videosaur", {"features": features, "model": videosaur}),
        "videosaur-plain": ("videosaur", {"features": features, "model": videosaur | published}),
        "savi-clustering": ("savi", savi),
        "savi-plain": ("savi", savi | {"clustering_start": False}),
        "colours": ("colour_slots", {"num_slots": SLOTS, "axis_scale": 5, "scenery_share": 0.8}),
        "patches": ("patch_tokens", {"backbone": BACKBONE, "backbone_width": 384, "axes": 8}),
    }


def predictors():
    slots = {
        "history": 2, "future": 2, "frameskip": 2, "transformer": TRANSFORMER, "normalise": True,
        "residual": True, "slot_dim": SLOT_DIM, "mask": {"num_slots": 1},
    }  # fmt: skip
    plain = {"transformer": AS_WIDE_AS_A_SLOT, "residual": False}
    actions = slots | {
        "future": 1, "conditioning": "tokens", "egocentric": False, "single_frame_share": 0.15
    }  # fmt: skip
    dino_wm = actions | {"tokens": SLOTS}
    # As wide as a slot with its two embeddings, it has no layer before or after the transformer.
    bare = {"transformer": TRANSFORMER | {"width": SLOT_DIM + 20, "head_dim": 3}, "residual": False}
    return {
        "cjepa-residual": ("cjepa_predictor", slots),
        "cjepa-plain": ("cjepa_predictor", slots | plain),
        "slotformer": ("autoregressive_predictor", slots | plain | {"system": "slotformer"}),
        "ocvp_seq": ("autoregressive_predictor", slots | {"system": "ocvp_seq"}),
        "action-tokens": ("cjepa_action_predictor", actions | {"egocentric": True}),
        "action-concatenated": (
            "cjepa_action_predictor",
            actions | {"conditioning": "concatenated"},
        ),
        "action-plain": ("cjepa_action_predictor", actions | plain),
        "dino_wm-patches": ("dino_wm", dino_wm | {"by_place": True}),
        "dino_wm-slots": ("dino_wm", dino_wm | plain),
        "dino_wm-published": ("dino_wm", dino_wm | bare),
    }


def video_models():
    lam = {"latent_dim": LATENT_DIM, "patch": 8, "encoder": TRANSFORMER, "size": SIZE}
    acwm = {
        "frames": 2, "objective": "regression", "drawn_frames": None, "latent_dropout": 0,
        "size": SIZE, "latent_dim": LATENT_DIM,
    }  # fmt: skip
    layers, painter, both = (
        {"decoder": {"layers": moving, "painter": painting}}
        for moving, painting in ((LAYERS, None), (None, PAINTER), (LAYERS, PAINTER))
    )
    bridge = {
        "width": 6, "cycle_weight": 3, "read_out_weight": 0.3, "command_dim": 4,
        "latent_dim": LATENT_DIM,
    }  # fmt: skip
    return {
        "lam-layers": ("lam", lam | layers | {"local_flow": True}),
        "lam-painter": ("lam", lam | painter | {"local_flow": False}),
        "lam-both": ("lam", lam | both | {"local_flow": True}),
        "acwm-layers": ("acwm", acwm | layers),
        "acwm-painter": ("acwm", acwm | painter),
        "acwm-flow": ("acwm", acwm | both | {"objective": "rectified_flow", "sampling_steps": 3}),
        "bridge": ("bridge", bridge),
    }


def game_models_and_aloe():
    encoder = {"channels": [3, 3, 3, 3, 3], "stem_stride": 1}
    shared = {"encoder": encoder, "size": SIZE, "actions": 3}
    prm = shared | {
        "latent_dim": LATENT_DIM, "window": 4, "transformer": TRANSFORMER, "stop_gradient": True,
        "attention": "action_query", "remedies": {},
    }  # fmt: skip
    remedies = {
        "variance_weight": 1, "covariance_weight": 1, "inverse_weight": 2, "residual": True,
        "keypoints": 2,
    }  # fmt: skip
    drawing = {"channels": 3, "size": SIZE, "games": ["first", GAME]}
    rssm = {"deterministic_dim": 6, "stochastic_dim": 3, "kl_weight": 0.1, "free_nats": 1}
    aloe = {
        "frames": 2, "stride": 2, "word_dim": 6, "head_dim": 12, "transformer": TRANSFORMER,
        "normalise": True, "factored_positions": True, "num_slots": SLOTS, "slot_dim": SLOT_DIM,
        "sees_video": True, "words": WORDS, "answers": ["red", "blue", "yes", "no", "0", "1"],
        "question_length": 4, "choice_length": 2,
    }  # fmt: skip
    return {
        "prm-published": ("prm", prm),
        "prm-remedies": ("prm", prm | {"remedies": remedies}),
        "prm-self_attention": ("prm", prm | {"attention": "self"}),
        "rssm": ("rssm", shared | drawing | rssm),
        "prm_decoder": ("prm_decoder", drawing | {"latent_dim": LATENT_DIM}),
        "aloe-factored": ("aloe", aloe),
        "aloe-paired": ("aloe", aloe | {"factored_positions": False}),
        "aloe-question_only": ("aloe", aloe | {"sees_video": False}),
    }


def scene(count):
    """Three lopsided shapes that slide over a plain ground, so that each has a clear axis."""
    frames = np.full((count, 32, 48, 3), 230, np.uint8)
    corners = np.array([[0, 0], [15, 2], [1, 8]])
    for time, frame in enumerate(frames):
        for row, colour in enumerate([(200, 30, 30), (30, 160, 40), (40, 40, 210)]):
            cv2.fillPoly(frame, [corners + np.array([9 * row + 3 * time, 10 * row + 1])], colour)
    return frames


def texture(rng, size):
    return cv2.resize(rng.integers(30, 226, (size[0] // 4, size[1] // 4, 3), np.uint8), size[::-1])


def model_inputs():
    rng, questions = np.random.default_rng(0), 48

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    def sentences(length):
        return np.array([" ".join(s) for s in rng.choice([*WORDS, "new"], (questions, length))])

    ground = texture(rng, SIZE)
    return {
        "scene": scene(5),
        "frames": np.stack([np.roll(ground, shift, 1) for shift in (0, 1, 3)]),
        "slots": normal(questions, 4, SLOTS, SLOT_DIM),
        "history": normal(6, 2, SLOTS, SLOT_DIM),
        "proprio": 60 * normal(6, 2, 4) + np.float32([256, 256, 0, 0]),
        "action_blocks": 18 * normal(6, 2, 4),
        "questions": sentences(4),
        "choices": sentences(2),
        "latents": normal(2, 3, LATENT_DIM),
        "commands": normal(2, 3, 4),
        "moves": rng.integers(3, size=(2, 6)),
    }


def randomise(model):
    """Move every number, and by under 1, so that spreads which start at 1 stay positive."""
    for key, tensor in model.state_dict().items():
        # The patch encoder never fits or reads this identity, whose 590 KB must compress.
        unused = model.model_name == "patch_tokens" and key == "features.basis"
        if tensor.is_floating_point() and not unused:
            reach = min(0.7, 2 * tensor[0].numel() ** -0.5)
            tensor += reach * (2 * torch.rand_like(tensor) - 1)


def balance_answers(name, aloe, given):
    """Random heads give one answer to everything, which would show no misplaced weight."""
    logits = {aloe.answer_head: [], aloe.choice_head: []}
    hooks = [
        head.register_forward_hook(lambda head, _, output: logits[head].append(output))
        for head in logits
    ]
    outputs_of(name, aloe, given)
    for hook in hooks:
        hook.remove()
    # The descriptive questions come first, and then the choices.
    for half, (head, outputs) in enumerate(logits.items()):
        head[-1].bias -= torch.cat(outputs).chunk(2)[half].mean(0)


def random_model(name, kind, config, given):
    (model_type,) = (model for model in MODELS if model.model_name == kind)
    torch.manual_seed(sum(name.encode()))
    model = model_type(model_type.config_type(**config)).eval().requires_grad_(False)
    # These start in the units of their data.
    if name == "colours":
        model.fit(torch.from_numpy(given["scene"]))
    elif name in PLANNERS:
        model.fit_normalisers(
            *(torch.from_numpy(given[part]) for part in ("history", "proprio", "action_blocks"))
        )
    elif name == "prm_decoder":
        model.backgrounds += 0.5
    randomise(model)
    if kind == "aloe":
        balance_answers(name, model, given)
    return model


def pack(archive, root, *paths):
    """Zip these files and folders of `root`, with no dates."""
    with zipfile.ZipFile(archive, "w") as packed:
        for path in paths:
            for file in [root / path, *sorted((root / path).rglob("*"))]:
                if file.is_file():
                    entry = zipfile.ZipInfo(file.relative_to(root).as_posix())
                    packed.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED, 9)


def record_models(out, work):
    given, folder, kinds = model_inputs(), work / "checkpoints", set()
    arrays = {f"inputs/{name}": value for name, value in given.items()}
    for group in (encoders, predictors, video_models, game_models_and_aloe):
        for name, (kind, config) in group().items():
            if name in PLANNERS:
                config["encoder_id"] = worldloom.load_model(folder / PLANNERS[name]).fingerprint()
            random_model(name, kind, config, given).save(folder / name)
            outputs = outputs_of(name, worldloom.load_model(folder / name), given)
            arrays |= {f"outputs/{name}/{call}": value for call, value in outputs.items()}
            kinds.add(kind)
        pack(out / f"{group.__name__}.zip", work, *(f"checkpoints/{name}" for name in group()))
    assert kinds == {model.model_name for model in MODELS}
    arrays |= {f"plans/{name}": planned_actions(folder, name, given) for name in PLANNERS}
    return arrays


def write_sources(folder):
    rng, videos = np.random.default_rng(1), folder / "videos"
    (videos / "kitchen").mkdir(parents=True)
    for number, name in enumerate(["a", "b", "c", "kitchen/d", "kitchen/e"]):
        frames = scene(3 + number)
        write_video(videos / f"{name}.mp4", frames[:, :16] if name == "c" else frames, 10)
        if name != "b":
            np.save(videos / f"{name}.actions.npy", rng.normal(size=(len(frames), 2)))
    (videos / "captions.csv").write_text(
        "video,caption,start,stop\na,open the drawer,0,0.1\na,close the drawer,0.1,0.3\n"
        "kitchen/d,pour the caf\u00e9 au lait,,\n",
        "utf-8",
    )
    # In its upper half, one video slides 2 pixels a frame and the other 1.
    ground = texture(rng, (96, 96))
    for name, speed in (("reference", 2), ("generated", 1)):
        frames = np.stack([ground] * 6)
        for time, frame in enumerate(frames):
            frame[:48] = np.roll(ground[:48], speed * time, 1)
        write_video(folder / f"{name}.mp4", frames, 10)


def record_stores(out, work, run):
    write_sources(work / "sources")
    run("ingest", "sources/videos", "stores/ingested", cwd=work)

    # A stage writes its store in parts, which `ingest` does not.
    project = work / "decoding"
    run("init", project, cwd=work)
    decode = {"size": [16, 24], "max_fps": 5, "min_frames": 1, "skip_bad": False}
    edit_params(project, {"reason.source": str(work / "sources/videos"), "reason.decode": decode})
    run("stage", "reason/decode", cwd=project)
    shutil.copytree(project / "data/reason/decoded/episodes", work / "stores/decoded")

    arrays = {}
    for store in ("ingested", "decoded"):
        episodes = worldloom.open_episodes(work / "stores" / store)
        arrays[f"{store}/index"] = json.dumps([[e.name, e.caption] for e in episodes])
        for episode in episodes:
            arrays[f"{store}/frames/{episode.name}"] = episode.frames[:]
            if episode.actions is not None:
                arrays[f"{store}/actions/{episode.name}"] = episode.actions

    # Named and as long as the toy preset's videos, so that they can be its published slots.
    rng, scenes = np.random.default_rng(2), {"train": range(12), "val": range(12, 20)}
    slots = {
        split: {f"{n}_pixels.mp4": rng.integers(-8, 8, (32, 2, 2)) / 4 for n in numbers}
        for split, numbers in scenes.items()
    }
    (work / "slots.pkl").write_bytes(pickle.dumps(slots))
    run("ingest", "slots.pkl", "stores/slots", cwd=work)
    store = SequenceStore(work / "stores/slots", "slots")
    arrays |= {f"slots/{name}": store.sequence(name, "slots")[:] for name in store.names()}
    pack(out / "stores.zip", work, "sources", "stores")
    return arrays


def record_params(out, work, run):
    folder = work / "params"
    folder.mkdir()
    shutil.copyfile(GRAPH_ROOT / "params.yaml", folder / "checkout.yaml")
    for name in preset_names():
        shutil.copyfile(GRAPH_ROOT / "params.yaml", work / "params.yaml")
        run("preset", name, cwd=work)
        shutil.copyfile(work / "params.yaml", folder / f"{name}.yaml")

    # No preset has all the optional keys, so spell out each one's default.
    params = read_yaml(folder / "small.yaml")
    params["cdlam"]["read"] = {"robot": {}}
    params["cdlam"]["masks"]["prompts"] = {"robot/*": {"box": [1, 2, 30, 40], "points": [[9, 9]]}}
    for recipe, kind in RECIPES.items():
        params |= kind(**params).model_dump(mode="json", include={recipe, "mask", "hardware"})
    (folder / "optional-keys.yaml").write_text(json.dumps(params, indent=1))
    pack(out / "params.zip", work, "params")


def record_project(out, work, run):
    """Zipped, it is no live project to the Git and DVC of this repository."""
    project = work / "project"
    run("init", project, "--preset", "toy", cwd=work)
    made = sorted(f"project/{path.name}" for path in project.iterdir() if path.name != ".git")
    pack(out / "project.zip", work, *made)
    build(stages_of(project), run)
    pack(out / "results.zip", project, *(f"reports/{r}/{f}" for r in RECIPES for f in RESULTS))


def main(out):
    assert not (GRAPH_ROOT / "tests/release" / out.name).exists(), "this is not the release's code"
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, forked_worldloom(Path(scratch)) as run:
        work = Path(scratch)
        arrays = record_models(out, work) | record_stores(out, work, run)
        np.savez_compressed(out / "recorded.npz", **arrays)
        record_params(out, work, run)
        record_project(out, work, run)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
