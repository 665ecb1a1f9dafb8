"""What users stored with a release opens whole, and gives what it gave then."""

import json
from pathlib import Path

import numpy as np
import pytest
from release.calls import load, outputs_of, planned_actions
from safetensors.numpy import load_file

import worldloom
from worldloom.data.store.migrations import migrated


def each(pattern):
    """Run a test on each release, with each `name` that it recorded where `pattern` has a star."""
    prefix, _, suffix = pattern.partition("*")
    cases = set()
    for path in Path(__file__).parent.glob("*/recorded.npz"):
        with np.load(path) as file:
            keys = [key for key in file if key.startswith(prefix) and key.endswith(suffix)]
        cases |= {(path.parent.name, key.removeprefix(prefix).split("/")[0]) for key in keys}
    assert cases, pattern
    return pytest.mark.parametrize(("release", "name"), sorted(cases), indirect=["release"])


def assert_as_recorded(found, expected, label):
    """Another processor rounds differently, which can move a pixel by a level or a slot."""
    assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind), label
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, 2e-3, 2e-3, err_msg=label)
    elif label.startswith("frames"):
        assert np.abs(found.astype(int) - expected).max() <= 1, label
    else:
        assert (found == expected).mean() > 0.99, label


@each("outputs/*")
def test_a_checkpoint_keeps_its_settings_and_gives_the_same_outputs(held, recorded, name):
    def holds(found, stored):
        if isinstance(stored, dict):
            return all(holds(found[key], value) for key, value in stored.items())
        return found == stored

    path = held / "checkpoints" / name
    model = load(path)
    assert not model.training
    stored = migrated(json.loads((path / "worldloom.json").read_text())["details"]).config
    assert holds(model.config.model_dump(mode="json"), stored)
    found = outputs_of(name, model, recorded("inputs/"))
    for call, expected in recorded(f"outputs/{name}/").items():
        assert_as_recorded(found[call], expected, f"{call} of {name}")


@pytest.mark.parametrize("release", ["5ea24db"], indirect=True)
@pytest.mark.parametrize("name", ["sam2", "reasoner-relational", "reasoner-cjepa", "reasoner-own"])
def test_weights_that_the_outputs_hardly_show_are_loaded(held, name):
    path = held / "checkpoints" / name
    found = {tensor.numpy().tobytes() for tensor in load(path).state_dict().values()}
    for key, stored in load_file(path / "model.safetensors").items():
        assert stored.tobytes() in found, key


@each("fingerprints/*")
def test_a_model_keeps_the_fingerprint_that_other_files_name_it_by(held, recorded, name):
    """The method is internal. If it is renamed, follow it here."""
    assert load(held / "checkpoints" / name).fingerprint() == recorded("fingerprints/")[name]


@each("plans/*")
def test_a_predictor_still_knows_its_encoder_and_plans_alike(held, recorded, name):
    found = planned_actions(held / "checkpoints", name, recorded("inputs/"))
    np.testing.assert_allclose(found, recorded("plans/")[name], atol=0.05)


@each("*/index")
def test_an_episode_store_opens_whole(held, recorded, name):
    episodes, stored = worldloom.open_episodes(held / "stores" / name), recorded(f"{name}/")
    assert [[e.name, e.caption] for e in episodes] == json.loads(str(stored["index"]))
    for episode in episodes:
        frames = stored[f"frames/{episode.name}"]
        np.testing.assert_array_equal(episode.frames[:], frames, strict=True)
        np.testing.assert_array_equal(episode.frames[-1], frames[-1])
        np.testing.assert_array_equal(episode.actions, stored.get(f"actions/{episode.name}"))


@pytest.mark.parametrize(
    ("release", "kind"),
    [("2fde451", "slots"), ("5ea24db", "slots"), ("5ea24db", "latents"), ("5ea24db", "rollouts")],
    indirect=["release"],
)
def test_a_store_of_a_models_outputs_opens_whole(held, recorded, kind):
    found = getattr(worldloom, f"open_{kind}")(held / "stores" / kind)
    if kind == "rollouts":
        found = {f"{clip}/{key}": found[clip][key] for clip in found for key in found[clip]}
    stored = recorded(f"{kind}/")
    assert stored
    assert found.keys() == stored.keys()
    for name, expected in stored.items():
        np.testing.assert_array_equal(found[name][:], expected, strict=True)
