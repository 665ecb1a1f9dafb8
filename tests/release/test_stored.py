"""What users stored with a release opens whole, and gives what it gave then."""

import json

import numpy as np
import pytest
from release.calls import CALLS, PLANNERS, outputs_of, planned_actions

import worldloom


def assert_as_recorded(found, expected, label):
    """Another processor rounds differently, which can move a pixel by a level or a slot."""
    assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind), label
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, 2e-3, 2e-3, err_msg=label)
    elif label.startswith("frames"):
        assert np.abs(found.astype(int) - expected).max() <= 1, label
    else:
        assert (found == expected).mean() > 0.99, label


@pytest.mark.parametrize("kind", CALLS)
def test_a_checkpoint_gives_the_same_outputs(held, recorded, kind):
    checkpoints = [path for path in held.glob("checkpoints/*") if path.name.split("-")[0] == kind]
    assert checkpoints
    for path in checkpoints:
        model = worldloom.load_model(path)
        assert not model.training
        found = outputs_of(path.name, model, recorded("inputs/"))
        expected = recorded(f"outputs/{path.name}/")
        assert found.keys() == expected.keys()
        for call in expected:
            assert_as_recorded(found[call], expected[call], f"{call} of {path.name}")


def test_a_checkpoint_keeps_every_setting(held):
    def holds(found, stored):
        if isinstance(stored, dict):
            return all(holds(found[key], value) for key, value in stored.items())
        return found == stored

    for path in held.glob("checkpoints/*"):
        stored = json.loads((path / "worldloom.json").read_text())["details"]["config"]
        assert holds(worldloom.load_model(path).config.model_dump(mode="json"), stored), path.name


@pytest.mark.parametrize("name", PLANNERS)
def test_a_predictor_still_knows_its_encoder_and_plans_alike(held, recorded, name):
    found = planned_actions(held / "checkpoints", name, recorded("inputs/"))
    np.testing.assert_allclose(found, recorded("plans/")[name], atol=0.05)


@pytest.mark.parametrize("store", ["ingested", "decoded"])
def test_an_episode_store_opens_whole(held, recorded, store):
    episodes, stored = worldloom.open_episodes(held / "stores" / store), recorded(f"{store}/")
    assert [[e.name, e.caption] for e in episodes] == json.loads(str(stored["index"]))
    for episode in episodes:
        frames = stored[f"frames/{episode.name}"]
        np.testing.assert_array_equal(episode.frames[:], frames, strict=True)
        np.testing.assert_array_equal(episode.frames[-1], frames[-1])
        np.testing.assert_array_equal(episode.actions, stored.get(f"actions/{episode.name}"))
