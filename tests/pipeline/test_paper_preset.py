"""The paper preset inherits no remedy of ours, and its models have the published sizes and step.

A CPU holds two of the largest transformers' layers; the rest are only counted. test_params.py steps
VideoSAUR, C-JEPA and ALOE.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

import pytest
import torch

from worldloom.cdlam.debiasing import Stage1Objective
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.presets import FOLDER, write_preset
from worldloom.pipeline.systems import system_of
from worldloom.recipes.checking.jobs import made_up_frames
from worldloom.recipes.checking.measuring import counted_weights
from worldloom.recipes.checking.workloads import RECIPES, workload_of
from worldloom.training.optimisers import Optimisers

# What may come from `small`: the data, the machine, and our own controls and measures.
INHERITED = re.compile(
    r"""preset|studies|seed|split|video|hardware|processes
    |\w+\.(source|sources|world|decode\.skip_bad|report_videos)
    |reason\.(published_slots|rollout\.starts)
    |plan\.(task|options|success|arms\.state)
    |cdlam\.(read|actions|verbs|masks\.(sam\.model|dino|prompts)|eval\.policy_scenes)
    |cdlam\.arms\.(cdlam|planted|flow|features|ceiling\.true_commands)
    |prm\.(games\.(other|unseen)|play\.(min_frames|sticky_actions|policy)|eval\.starts)
    |prm\.(source|steering\..*)""",
    re.VERBOSE,
)


@pytest.fixture(scope="module")
def params(tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "params.yaml"
    write_preset(path, "paper")
    return read_yaml(path)


def trainings(params, *recipes):
    with pytest.MonkeyPatch.context() as patch:  # DINOv2-small's, which would be downloaded
        patch.setattr("worldloom.recipes.checking.jobs._backbone_width", lambda _: 384)
        works = {name: workload_of(name, params) for name in recipes}
    return {f"{name}/{job.name}": job for name, work in works.items() for job in work.trainings}


@pytest.fixture(scope="module")
def jobs(params):
    return trainings(params, *RECIPES)


def unstated(merged, stated, prefix=""):
    for key, value in merged.items():
        if INHERITED.fullmatch(name := f"{prefix}{key}"):
            continue
        if value and isinstance(value, Mapping):
            yield from unstated(value, stated.get(key, {}), f"{name}.")
        elif key not in stated:
            yield name


def test_it_states_every_setting_of_a_model_or_its_training(params):
    assert list(unstated(params, read_yaml(FOLDER / "paper.yaml"))) == []


def test_no_system_or_optimiser_is_ours(params, jobs):
    for place in (
        "reason.arms",
        "reason.encoders",
        "plan.arms",
        "plan.encoders",
        "cdlam.pretrain",
        "prm.arms",
    ):
        recipe, kind = place.split(".")
        for name, block in params[recipe][kind].items():
            assert "ours" not in system_of(place, name, block).traits, name
    assert {job.config.optimizer for job in jobs.values()} == {"adamw"}


def test_the_networks_are_as_large_as_the_released_ones(jobs):
    """The counts are of the authors' classes, less the LAM's 768 rotary frequencies."""
    assert counted_weights(jobs["reason/cjepa"]) == 3_592_064
    assert counted_weights(jobs["reason/encoder videosaur"]) == 26_277_956 - 22_056_576
    assert counted_weights(jobs["cdlam/pretrained LAM"]) == 709_778_240 - 768
    # With 4 frames' time codes in the place of 16, and the layers for proprioception and actions.
    assert counted_weights(jobs["plan/cjepa"]) == 3_592_064 + (-12 + 5 + 11) * 128


def test_stage_1_has_the_releases_rates(jobs):
    job = jobs["cdlam/cdlam, Stage 1"]
    with torch.device("meta"):
        model = job.make()
    groups = Optimisers(model, job.config).param_groups
    rates = {w: job.config.lr * group["lr_share"] for group in groups for w in group["params"]}
    blocks, lam = model.lam.encoder.blocks, model.lam
    for rate, weights in {
        1e-4: [model.log_scale, model.bias, *model.project.parameters()],
        8e-6: [lam.prompt, lam.head.weight, lam.encoder.out.weight],
        7e-7: blocks[19:].parameters(),
        2e-7: blocks[8:19].parameters(),
        1e-7: [*blocks[:8].parameters(), *lam.decoder.parameters(), lam.embed_patch.weight],
    }.items():
        assert all(rates[weight] == pytest.approx(rate) for weight in weights), rate


def assert_steps(job, lr=1e-6, rows=1):
    torch.manual_seed(0)
    model, batch = job.make().eval(), job.batch(rows)
    if isinstance(model, Stage1Objective):
        model.mean_square.fill_(1)
    optimizer = Optimisers(model, job.config)

    def loss():
        torch.manual_seed(0)
        return model.loss(*batch)[0]

    (before := loss()).backward()
    optimizer.step(lr)
    with torch.no_grad():
        assert loss() < before


@pytest.mark.parametrize(
    "name",
    [
        "reason/cjepa_up_to", "reason/cjepa_savi",
        "reason/slotformer_savi_no_images", "reason/ocvp_seq_savi_no_images",
        "plan/cjepa", "plan/cjepa_up_to", "plan/state", "plan/dino_wm", "plan/oc_dino_wm",
        "cdlam/cdlam, bridge",
        "prm/prm", "prm/self_attention", "prm/no_stop_gradient", "prm/rssm",
    ],
)  # fmt: skip
def test_a_step_lowers_the_loss(jobs, name):
    assert_steps(jobs[name])


def test_a_step_lowers_savis_loss_on_two_frames(jobs):
    assert_steps(replace(jobs["reason/encoder savi"], inputs=[made_up_frames(2, 64, 64)]))


@pytest.mark.parametrize("arm", ["slotformer_savi", "ocvp_seq_savi"])
def test_a_step_lowers_the_loss_with_one_frame_rendered(params, arm):
    one = overlaid(params, {"reason": {"arms": {arm: {"image_loss": {"share": 0.1}}}}})
    assert_steps(trainings(one, "reason")[f"reason/{arm}"])


def test_a_step_lowers_the_loss_of_cdlams_models_with_two_layers(params):
    decoder = {"video_transformer": {"transformer": {"layers": 2}}}
    pretrain = {
        "lam": {"model": {"encoder_layers": 2, "decoder_layers": 2}},
        "acwm": {"model": {"decoder": decoder}},
    }
    cdlam = {"frame_size": [48, 64], "pretrain": pretrain}
    jobs = trainings(overlaid(params, {"cdlam": cdlam}), "cdlam")
    assert_steps(jobs["cdlam/cdlam, Stage 1"], lr=1e-7, rows=2)
    assert_steps(jobs["cdlam/cdlam, Stage 2"])
