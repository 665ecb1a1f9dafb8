"""Write the fixtures of the newest release, with its own code. From the repository's root:

    source=$(mktemp -d) && git archive 5ea24db | tar -x -C "$source"
    PYTHONPATH="$source/src:tests" python tests/release/record.py tests/release/5ea24db

Git's history has the script for each earlier release. The fixtures stand for what users hold, so
never record them again to make a test pass. Only this file imports the release's internal modules.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from release.calls import GAME, PLANNERS, SYSTEMS, load, outputs_of, planned_actions
from release.graphs import edit_params
from worldloom.cdlam.conditions import with_curve
from worldloom.cjepa.parser import ProgramParser
from worldloom.slots.features import PatchFeatures
from worldloom.store.sequences import SequenceStore, write_sequences
from worldloom.store.video_files import write_video

import worldloom
from worldloom.cdlam.latents import extract_latents
from worldloom.pipeline.graph import GRAPH_ROOT
from worldloom.pipeline.systems import every_model
from worldloom.recipes.models import FIXED_MODELS
from worldloom.training.hardware import Hardware

MODELS = {model.model_name: model for model in (*every_model(), *FIXED_MODELS)}
# Stages hand these to each other, and `load_model` opens them only within another model.
PARTS = {model.model_name: model for model in (PatchFeatures, ProgramParser)}

SLOTS, SLOT_DIM, LATENT_DIM, SIZE = 4, 8, 4, (16, 24)
OBJECT_DIM = 12  # of a slot that starts with geometry
TRAIN = {"steps": 1, "batch_size": 1, "lr": 1e-3}
WORDS = ["what", "colour", "is", "the", "cube", "sphere", "hits", "leaves"]
TRANSFORMER = {"layers": 1, "width": 12, "heads": 2, "mlp_dim": 6}
AS_WIDE_AS_A_SLOT = TRANSFORMER | {"layers": 2, "width": SLOT_DIM, "head_dim": 3}
BACKBONE = {"model": "facebook/dinov2-small", "image_size": 28, "blocks": 1}
LAYERS = {"moving": 2, "channels": 2, "transformer": TRANSFORMER}
PAINTER = {"patch": 4, "transformer": TRANSFORMER}
FEATURES = {"backbone": BACKBONE, "backbone_width": 384, "coherent_axes": 6}
PARSER = {
    "transformer": TRANSFORMER, "train": TRAIN, "words": WORDS, "max_words": 4,
    "question_sketches": [
        "objects #0 count", "objects unique query_color", "events objects filter_collision count",
        "unseen_events belong_to", "all_events objects #0 unique get_counterfact belong_to",
    ],
    "choice_sketches": [
        f"{events} objects #0 unique filter_collision unique" for events in ("events", "all_events")
    ],
}  # fmt: skip


def own(name, **options):
    return {"system": f"own_systems:{name}", "options": options}


def encoders():
    """By checkpoint, the kind of model and its config. So are the next four."""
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
    masks = {
        "image_size": 32, "crop": 16, "width": 4, "videos": 1, "frames": 8, "frameskip": 1,
        "appearance_axes": 4, "train": TRAIN,
    }  # fmt: skip
    poses = {"poses": masks | {"appearance_axes": 3, "axis_scale": 5}, "kinds": 2}
    coarse = {"features": FEATURES, "model": videosaur}
    sam2 = {
        "num_slots": SLOTS, "sam": {}, "backbone": BACKBONE, "backbone_width": 384,
        "appearance_axes": 4,
    }  # fmt: skip
    return {
        "videosaur-clustering": ("videosaur", coarse),
        "videosaur-plain": ("videosaur", coarse | {"model": videosaur | published}),
        "geometry": ("refined_videosaur", coarse | {"geometry": masks}),
        "poses": ("pose_videosaur", coarse | poses),
        "sam2": ("sam2_objects", sam2),
        "annotated": ("annotated_slots", {"num_slots": SLOTS}),
        "own_encoder": ("own_encoder", own("Encoder", bands=SLOTS)),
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
    relations = {
        "velocities": True, "pairs": {"width": 6, "reach": 0.4}, "attention": "own",
        "loss": "smooth_l1", "mirror": "all",
    }  # fmt: skip
    others = {"velocities": False, "attention": "all", "loss": "mse", "mirror": "none"}
    window = {"history": 2, "frameskip": 2, "normalise": True, "num_slots": SLOTS}
    own_slots = window | own("Predictor", gain=0.1) | {"future": 2, "slot_dim": OBJECT_DIM}
    own_actions = window | own("ActionPredictor") | {
        "slot_dim": SLOT_DIM, "egocentric": False, "single_frame_share": 0, "by_place": False
    }  # fmt: skip
    steered = {"egocentric": True, "scale_floor": 0.3, "steered_slots": [0, 1]}

    def relational(**changes):
        config = slots | {"slot_dim": OBJECT_DIM, "relations": relations | changes}
        return "relational_predictor", config

    def in_task(**controls):
        controls |= {"action_dim": 2, "proprio_dim": 4}
        return "cjepa_action_predictor", actions | {"controls": controls}

    return {
        "relational-pairs": relational(),
        "relational-independent": relational(pairs=None),
        "relational-attention": relational(**others),
        "own_predictor": ("own_predictor", own_slots),
        "action-poses": ("cjepa_action_predictor", actions | steered),
        "action-box": in_task(bounds=([-30, -20], [30, 20])),
        "action-discrete": in_task(discrete=True),
        "action-own": ("own_action_predictor", own_actions),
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


def reasoners():
    def holding(name, parser=PARSER, **changes):
        kind, config = predictors()[name]
        config = MODELS[kind].config_type(**config | changes).model_dump()
        held = {"predictor": {"model": kind, "config": config}, "parser": parser}
        return "program_reasoner", reasoner | held

    reasoner = {
        "slot_dim": OBJECT_DIM, "probe_width": 6, "horizon": 2, "diverting_chance": 0.1,
        "parser": PARSER, "predictor": None,
    }  # fmt: skip
    # A random C-JEPA imagines objects in one place, which the probes cannot read.
    seen = [*PARSER["question_sketches"][:3], "events belong_to", "events belong_to negate"]
    no_imagining = PARSER | {"question_sketches": seen}
    return {
        "reasoner-observed": ("program_reasoner", reasoner),
        "reasoner-relational": holding("relational-pairs"),
        "reasoner-cjepa": holding("cjepa-residual", no_imagining, slot_dim=OBJECT_DIM),
        "reasoner-own": holding("own_predictor"),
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
    inpainted = LAYERS | {"moving": 1, "inpaint": True, "sparsity": 2e-4}
    body = {"decoder": {"layers": inpainted, "painter": None}, "fps": 10}
    carried = {"holding": inpainted, "carried": 2, "robust_scale": 0.03, "drawn_frames": 2}
    return {
        "lam-holding": ("lam", lam | body | {"local_flow": True, "holding": True}),
        "lam-planted": ("lam", lam | layers | {"local_flow": False, "planted": True}),
        "acwm-holding": ("acwm", acwm | body | {"holding": inpainted}),
        "acwm-carried": ("acwm", acwm | body | carried),
        "bridge-context": ("bridge", bridge | {"context": 1, "delay": 1, "fps": 10}),
        "true_commands": ("true_commands", {"command_dim": 4, "latent_dim": 5, "delay": 1}),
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
    tracks = {
        "tracks": {"frames": 2, "mirror": "all"}, "word_gating": True, "slot_dim": OBJECT_DIM,
        "frames": 4, "stride": 1,
    }  # fmt: skip
    return {
        "aloe-tracks": ("aloe", aloe | tracks),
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

    # Present objects that drift near each other, and an empty last slot.
    objects = 0.3 * normal(16, 1, SLOTS, OBJECT_DIM).repeat(8, 1)
    objects[..., 0], objects[..., 3] = 1, 0.1
    drift = 0.03 * normal(16, 1, SLOTS, 2) * np.arange(-4, 4)[:, None, None]
    objects[..., 1:3] = 0.5 + objects[..., 1:3] / 3 + drift
    objects[:, :, -1] = 0

    ground = texture(rng, SIZE)
    return {
        "objects": objects,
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
    for key, tensor in model.tensors().items():
        # The patch encoder never fits or reads this identity, whose 590 KB must compress.
        unused = model.model_name == "patch_tokens" and key == "features.basis"
        if tensor.is_floating_point() and not unused:
            reach = min(0.7, 2 * tensor.shape[1:].numel() ** -0.5)
            moved, exponent = torch.frexp(tensor + reach * (2 * torch.rand_like(tensor) - 1))
            # Three bits of each number compress well, and none rounds to zero.
            tensor.data.copy_(torch.ldexp((8 * moved).round() / 8, exponent))
            # These are lengths: in frame widths, and in pixels.
            tensor.data.mul_({"step": 0.03, "radius": 4}.get(key.split(".")[-1], 1))


def balance(name, model, given, layers):
    """Random heads give one answer to everything, which would show no misplaced weight."""
    outputs = []
    for layer in layers:
        with layer.register_forward_hook(lambda _, __, out: outputs.append(out.flatten(0, -2))):
            outputs_of(name, model, given)
        if outputs and len(rows := torch.cat(outputs)):
            layer.bias -= rows.mean(0)
        outputs.clear()


def random_model(name, kind, config, given):
    model_type = (MODELS | PARTS)[kind]
    model = model_type.build(model_type.config_type(**config), SYSTEMS.get(name))
    model.eval().requires_grad_(False)
    # These start in the units of their data.
    if name == "colours":
        model.fit(torch.from_numpy(given["scene"]))
    elif name == "own_encoder":
        model.module.fit([SimpleNamespace(frames=given["scene"])])
    elif name in PLANNERS:
        model.fit_normalisers(
            *(torch.from_numpy(given[part]) for part in ("history", "proprio", "action_blocks"))
        )
    elif name == "prm_decoder":
        model.backgrounds += 0.5
    randomise(model)
    if name == "geometry":  # most pixels are then objects, and their votes agree enough
        logits = model.masks(torch.from_numpy(given["scene"]))[:, 0]
        model.masks.head.bias[:4] -= logits.quantile(0.1) / 4 - 1e-3
        model.masks.head.weight[4:] /= 16
    elif kind == "aloe":
        balance(name, model, given, [model.answer_head[-1], model.choice_head[-1]])
    elif kind == "program_reasoner":
        probes = model.probes.states, model.probes.attributes, model.probes.collisions
        heads = model.parser.question_head, model.parser.choice_head[-1]
        balance(name, model, given, [*heads, *(probe.layers[-1] for probe in probes)])
    return model


def telling_outputs(path, kind, config, given):
    """Save the first random model whose every output varies, and return those."""
    for attempt in range(40):
        torch.manual_seed(sum(path.name.encode()) + attempt)
        random_model(path.name, kind, config, given).save(path)
        outputs = outputs_of(path.name, load(path), given)
        if all(value.size == 1 or len(np.unique(value)) > 1 for value in outputs.values()):
            return outputs
    raise AssertionError(f"an output of {path.name} is constant: {outputs}")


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
    for group in (encoders, predictors, reasoners, video_models, game_models_and_aloe):
        for name, (kind, config) in group().items():
            if name in PLANNERS:
                config["encoder_id"] = load(folder / PLANNERS[name]).fingerprint()
            elif name == "bridge-context":
                config["lam"] = load(folder / "lam-holding").fingerprint()
            outputs = telling_outputs(folder / name, kind, config, given)
            arrays |= {f"outputs/{name}/{call}": value for call, value in outputs.items()}
            # Predictors name their encoder so, and bridges and latents their LAM.
            if kind in ("sam2_objects", "refined_videosaur", "lam"):
                arrays[f"fingerprints/{name}"] = load(folder / name).fingerprint()
            kinds.add(kind)
        pack(out / f"{group.__name__}.zip", work, *(f"checkpoints/{name}" for name in group()))
    assert kinds == set(MODELS)
    for kind, config in zip(PARTS, (FEATURES, PARSER), strict=True):
        random_model(kind, kind, config, given).save(work / "parts" / kind)
    pack(out / "parts.zip", work, "parts")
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


def run(*arguments, cwd):
    subprocess.run(["worldloom", *arguments], cwd=cwd, check=True)


def record_stores(out, work):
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

    rng = np.random.default_rng(2)
    slots = {
        split: {f"{n}_pixels.mp4": rng.integers(-8, 8, (4 + n, 2, 3)) / 4 for n in numbers}
        for split, numbers in {"train": (0, 1), "val": (2,)}.items()
    }
    (work / "slots.pkl").write_bytes(pickle.dumps(slots))
    run("ingest", "slots.pkl", "stores/slots", cwd=work)

    lam = load(work / "checkpoints/lam-holding")
    videos = SequenceStore(work / "stores/decoded", "episodes")
    extract_latents(lam, videos, work / "stores/latents", Hardware(device="cpu"))
    for kind in ("slots", "latents"):
        store = getattr(worldloom, f"open_{kind}")(work / "stores" / kind)
        arrays |= {f"{kind}/{name}": values[:] for name, values in store.items()}

    # A video's later clips lack some conditions.
    with write_sequences(work / "stores/rollouts", "rollouts") as writer:
        writer.details["curve"] = [5]
        for clip, conditions in (("kitchen/d", with_curve([5])), ("kitchen/d@2", ["own", "zero"])):
            videos = {key: rng.integers(256, size=(3, 4, 6, 3), dtype="u1") for key in conditions}
            writer.add({"name": clip}, **videos)
            arrays |= {f"rollouts/{clip}/{key}": video for key, video in videos.items()}
    pack(out / "stores.zip", work, "stores")
    return arrays


def record_project(out, work):
    """Zipped, it is no live project to the Git and DVC of this repository."""
    (work / "params").mkdir()
    for preset, folder in (("small", "small"), ("toy", "project")):
        run("init", folder, "--preset", preset, cwd=work)
        shutil.copyfile(work / folder / "params.yaml", work / f"params/{preset}.yaml")
    pack(out / "params.zip", work, "params")
    made = sorted(path.name for path in (work / "project").iterdir() if path.name != ".git")
    pack(out / "project.zip", work, *(f"project/{name}" for name in made))


def main(out):
    assert not (GRAPH_ROOT / "tests/release" / out.name).exists(), "this is not the release's code"
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        arrays = record_models(out, work) | record_stores(out, work)
        np.savez_compressed(out / "recorded.npz", **arrays)
        record_project(out, work)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
