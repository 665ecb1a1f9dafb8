import math

import numpy as np
import pytest
import torch
from helpers import CPU, store_of

from worldloom.data.worlds.collisions.physics import (
    Body,
    render,
    sample_scene,
    simulate,
    textured_floor,
)
from worldloom.extensions.motion.config import GeometryConfig
from worldloom.extensions.motion.encoder import SteadyAxes
from worldloom.extensions.motion.mask_network import (
    MAX_OBJECTS,
    MaskNetwork,
    assign_slots,
    instances,
)
from worldloom.extensions.motion.moving_objects import background_plate, motion_labels
from worldloom.extensions.motion.training import train_masks
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.loop import Run

SIZE = 64
CONFIG = GeometryConfig(
    image_size=SIZE, crop=32, width=24, videos=30, frames=32, frameskip=1, appearance_axes=4,
    train={"steps": 500, "batch_size": 16, "lr": 6e-3, "optimizer": "muon", "validations": 1},
)  # fmt: skip


def textured_video(seed):
    rng = np.random.default_rng(seed)
    bodies = sample_scene(rng, 4, 32, 40, 6.25, repeated_colours=True)
    poses = simulate(bodies, 32, 6.25).poses
    return render(bodies, poses, SIZE, textured_floor(rng, SIZE))[0], poses[..., :2]


def test_motion_finds_an_object_that_rests_for_most_of_the_clip():
    floor = textured_floor(np.random.default_rng(0), SIZE)
    poses = np.zeros((20, 1, 3))
    poses[:, 0, 0], poses[:, 0, 1] = 0.2 + 0.08 * np.maximum(np.arange(20) - 13, 0), 0.5
    frames, truth = render([Body("red", "rubber", "cube", (0, 0), 0)], poses, SIZE, floor)
    assert np.abs(background_plate(frames).astype(int) - floor).max() < 10
    found = motion_labels(frames) > 0
    assert (found & (truth > 0)).sum() / (found | (truth > 0)).sum() > 0.8


def test_the_mask_networks_loss_against_hand_worked_values():
    """It says of every pixel that it is on an object with probability 3/4, at an offset (2, -4)."""
    network = MaskNetwork(4)
    with torch.no_grad():
        network.head.weight.zero_()
        network.head.bias.copy_(torch.tensor([math.log(3) / 4, 0.25, -0.5]).repeat_interleave(4))
    objects = torch.tensor([1, 1, 0, -1])[None, :, None].expand(1, 4, 4)  # by row
    offsets = torch.full((1, 4, 4, 2), torch.nan)
    offsets[0, 0, :2] = torch.tensor([[3.0, -1], [2, 4]])
    loss, terms = network.loss(torch.zeros(1, 4, 4, 3, dtype=torch.uint8), objects, offsets)
    mask = (2 * math.log(4 / 3) + math.log(4) + 0) / 4
    assert terms["mask"].item() == pytest.approx(mask)
    assert terms["offset"].item() == pytest.approx((1 + 3 + 0 + 8) / 2)
    assert loss.item() == pytest.approx(mask + 6 / 8)


def test_votes_part_two_touching_objects_and_place_a_cut_one():
    y, x = np.indices((40, 40)) + 0.5
    outputs, centres = np.full((3, 40, 40), -1.0), np.array([[10, 10], [22, 10], [-1, 30]])
    for cx, cy in centres:
        inside = np.hypot(x - cx, y - cy) < 6
        outputs[:, inside] = np.stack([np.ones_like(x), cx - x, cy - y])[:, inside]
    labels, found = instances(outputs, 6)
    owners = labels[[10, 10, 30], [10, 22, 0]]
    assert 40 * found[owners] == pytest.approx(centres)
    assert ((labels != MAX_OBJECTS) == (outputs[0] > 0)).all()


def test_masks_are_learned_without_labels_on_textured_floors_with_repeated_colours(tmp_path):
    videos = [textured_video(seed) for seed in range(36)]
    frames = [video for video, _ in videos]
    splits = {"train": frames[:30], "validation": frames[30:32]}
    network = MaskNetwork(CONFIG.width)
    run = Run(CPU, 0, tmp_path / "curves")
    train_masks(network, store_of(tmp_path / "episodes", "frames", splits), CONFIG, run)
    errors = []
    for video, places in videos[32:]:
        with torch.no_grad():
            outputs = network(torch.from_numpy(video)).numpy()
        for output, true in zip(outputs, places, strict=True):
            labels, centres = instances(output, float(network.radius))
            true = true[(np.abs(true - 0.5) < 0.45).all(1)]
            distances = np.linalg.norm(true[:, None] - centres[np.unique(labels)], axis=2)
            errors += list(SIZE * distances.min(1))
    assert np.median(errors) < 0.5
    assert np.mean(np.less(errors, 2)) > 0.85


@pytest.mark.parametrize(("pan", "cause"), [(0, "no object moves"), (9, "most of the picture")])
def test_a_still_scene_or_a_moving_camera_is_refused(tmp_path, pan, cause):
    scene = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    video = np.stack([np.roll(scene.repeat(8, 0).repeat(8, 1), pan * t, 1) for t in range(8)])
    episodes = store_of(tmp_path / "mine", "frames", {"train": [video], "validation": [video]})
    with pytest.raises(WorldloomError, match=f"mine: {cause}"):
        train_masks(MaskNetwork(8), episodes, CONFIG, Run(CPU, 0, tmp_path))


def slots_of(paths, slots=4):
    """The slot of each path's object (T, objects), for x positions that are NaN while absent."""
    paths = np.array(paths, float).T
    order = np.random.default_rng(0).permuted(np.indices(paths.shape)[1], axis=1)
    x = np.take_along_axis(paths, order, 1)
    geometry = np.nan_to_num(np.stack([x * 0 + 1, x, x * 0 + 0.5, x * 0 + 0.05], -1))
    owners = assign_slots(geometry, np.zeros((*x.shape, 3)), 0.05, slots)
    return np.take_along_axis(owners, order.argsort(1), 1).T.tolist()


def test_objects_of_one_colour_keep_their_slots_through_contact_and_a_missed_frame():
    first, second = slots_of(
        [[0.3, 0.35, 0.4, 0.45, 0.4, np.nan, 0.3], [0.7, 0.65, 0.6, 0.55, 0.6, 0.65, 0.7]]
    )
    assert (first, second) == ([1, 1, 1, 1, 1, 3, 1], [0] * 7)


def test_a_newcomer_takes_the_slot_of_one_that_left_only_if_none_is_free():
    paths = [[0.1, 0.05, 0.0, *[np.nan] * 6], [*[np.nan] * 7, 0.0, 0.05]]
    assert [path[at] for path, at in zip(slots_of(paths), (0, -1), strict=True)] == [0, 1]
    assert [path[at] for path, at in zip(slots_of(paths, 2), (0, -1), strict=True)] == [0, 0]


def test_steady_axes_keep_what_is_constant_along_a_track():
    rng = np.random.default_rng(0)
    identities = rng.standard_normal(50)
    tracks = [np.c_[10 * rng.standard_normal(20), np.full(20, each)] for each in identities]
    axes = SteadyAxes(2, 1)
    axes.fit(track @ [[1, 1], [1, -1]] for track in tracks)
    found = axes(torch.tensor(np.stack(tracks) @ [[1, 1], [1, -1]]))[:, 0, 0]
    assert abs(np.corrcoef(found, identities)[0, 1]) > 0.9
