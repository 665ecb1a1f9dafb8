import numpy as np
import pandas as pd
import pytest

from worldloom.evaluation.measures import barely_varies, constant_doubt, is_constant


@pytest.mark.parametrize(
    ("outputs", "constant"),
    [
        (["no"] + ["yes"] * 19, True),
        (["no"] * 2 + ["yes"] * 18, False),
        (pd.Series([True] * 40), True),
        (pd.Series(["a", "b"], dtype="category"), False),
        ([None] * 5, True),
        ([], False),
    ],
)
def test_answers_are_constant_when_95_percent_are_one_value(outputs, constant):
    assert is_constant(outputs) is constant


def test_continuous_outputs_are_constant_within_a_tolerance():
    outputs = np.arange(6).reshape(3, 2) + np.random.default_rng(0).uniform(0, 0.1, (20, 3, 2))
    outputs[0] = 99
    assert barely_varies(outputs, 0.1)
    assert not barely_varies(outputs, 0.01)
    outputs[1, 2, 1] = 99
    assert not barely_varies(outputs, 0.1)
    assert not barely_varies(outputs[:1], 0.1)


def test_one_constant_seed_puts_its_arm_in_doubt():
    results = pd.DataFrame({"arm": list("aabc"), "constant_plans": [False, True, False, None]})
    assert constant_doubt(results, "plans", "a", "b") == "The plans of a are constant."
    assert not constant_doubt(results, "plans", "b", "c")
    assert not constant_doubt(results, "videos", "a")
