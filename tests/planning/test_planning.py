from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import fit_on
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import worldloom
from worldloom.baselines.dino_wm import DinoWm, DinoWmConfig
from worldloom.cjepa.action_model import ActionCjepa
from worldloom.cjepa.config import ActionCjepaConfig
from worldloom.cjepa.training import SEQUENCES, ActionWindows
from worldloom.encoders.patches import PatchTokens, SavedPatchTokensConfig
from worldloom.evaluation.probes import LinearProbe
from worldloom.pipeline.errors import WorldloomError
from worldloom.planning.config import CemConfig, PlannerConfig
from worldloom.planning.controller import Controller
from worldloom.planning.costs import assigned_columns, goal_errors
from worldloom.planning.solvers import Cem, LeastSquares
from worldloom.predictors.actions import steered_slots
from worldloom.recipes.plan.probe import NetworkProbe
from worldloom.training.config import TrainConfig
from worldloom.training.windows import Episodes

CEM = CemConfig(samples=64, elites=8, rounds=15, std=2, min_std=0.01, limit=3)


def test_cem_finds_each_optimum_and_keeps_to_its_bounds():
    targets, tried = torch.tensor([[1.0, -2.0], [0.5, 9.0]]), []

    def objective(plans, active):
        tried.append(plans.abs().max())
        return (plans - targets[active, None]).square().sum(2)

    plans, costs = Cem(CEM).solve(objective, torch.zeros(2, 2), torch.Generator().manual_seed(0))
    torch.testing.assert_close(plans, torch.tensor([[1.0, -2.0], [0.5, 3.0]]), atol=0.03, rtol=0)
    assert costs.tolist() == pytest.approx([0, 36], abs=0.01)
    assert max(tried) == 3


def test_cem_as_released_is_unbounded_and_returns_its_elites_mean():
    tried = []

    def objective(plans, _):
        tried.append(plans[0, :, 0])
        return (plans[..., 0] - 9).abs()

    config = CEM.model_copy(update={"limit": None, "returns": "mean", "rounds": 2, "std": 5})
    plan, cost = Cem(config).solve(objective, torch.zeros(1, 1), torch.Generator().manual_seed(0))
    means = [plans[(plans - 9).abs().argsort()[:8]].mean().item() for plans in tried[:2]]
    assert [tried[0][0], tried[1][0], plan.item()] == pytest.approx([0, *means])
    assert (plan > 7, cost) == (True, (plan - 9).abs())


def test_cems_spread_has_a_floor():
    spreads = []

    def objective(plans, _):
        spreads.append(plans.std().item())
        return plans[..., 0].abs()

    Cem(CEM.model_copy(update={"min_std": 0.5})).solve(
        objective, torch.zeros(1, 1), torch.Generator()
    )
    assert spreads[-1] == pytest.approx(0.5, abs=0.15)


def test_each_search_stops_when_its_own_cost_levels_off():
    by_round = torch.tensor([[8, 8, 8], [7.5, 4, 4], [1, 3.8, 2], [1, 1, 1.9], [0, 0, 0]])
    asked = []

    def objective(plans, active):
        asked.append(active.tolist())
        return by_round[len(asked) - 1, active, None].expand(plans.shape[:2])

    solver = Cem(CEM.model_copy(update={"min_gain": 0.1}))
    costs = solver.solve(objective, torch.zeros(3, 1), torch.Generator())[1]
    assert asked == [[0, 1, 2], [0, 1, 2], [1, 2], [2]]
    assert costs.tolist() == pytest.approx([7.5, 3.8, 1.9])


@given(st.integers(1, 7))
def test_matching_agrees_with_scipy(slots):
    costs = torch.rand(5, slots, slots)
    columns = [linear_sum_assignment(table)[1].tolist() for table in costs.numpy()]
    assert assigned_columns(costs).tolist() == columns


def goal_cost(slots, goal, by_place=False, proprio=0.0, path_weight=0, proprio_weight=0):
    config = SimpleNamespace(path_weight=path_weight, proprio_weight=proprio_weight)
    missed = torch.full((len(slots), 2), proprio)
    return goal_errors(slots, goal[None], missed, config, by_place).square().sum(1)


def test_the_cost_ignores_slot_order():
    slots, goal = torch.randn(6, 1, 4, 3), torch.randn(4, 3)
    torch.testing.assert_close(goal_cost(slots[:, :, [2, 0, 3, 1]], goal), goal_cost(slots, goal))
    assert goal_cost(goal.flip(0)[None, None] + 0.01, goal).item() == pytest.approx(1e-4, rel=0.01)


def test_the_cost_adds_shares_of_the_path_and_of_proprioception():
    slots, goal = torch.tensor([4.0, 2.0]).view(1, 2, 1, 1), torch.zeros(1, 1)
    cost = goal_cost(slots, goal, proprio=3.0, path_weight=0.5, proprio_weight=2)
    assert cost.item() == pytest.approx(4 + 0.5 * (16 + 4) / 2 + 2 * 9)


def test_gauss_newton_solves_in_three_rounds_what_plain_cem_does_not():
    torch.manual_seed(0)
    mixing, targets = torch.randn(10, 4), torch.randn(20, 4)
    objective = LeastSquares(
        lambda plans, active: (plans @ mixing - targets[active, None]).flatten(0, 1).split(7)
    )
    config = CEM.model_copy(update={"samples": 16, "elites": 4, "rounds": 3, "std": 0.5})
    plain, stepped = (
        Cem(config, steps).solve(objective, torch.zeros(20, 10), torch.Generator())[1]
        for steps in (False, True)
    )
    assert stepped.median() < 1e-3 < 0.1 < plain.median()


def test_a_search_from_nothing_starts_wide_and_a_warm_one_stays_near_its_plan():
    tried = []

    def objective(plans, _):
        tried.append(plans[0])
        yield plans[0]

    changes = {"samples": 500, "rounds": 2, "limit": None}
    solver = Cem(CEM.model_copy(update=changes), gauss_newton=True)
    for start in ([0.0, 0.0], [1.0, 0.0]):
        solver.solve(LeastSquares(objective), torch.tensor([start]), torch.Generator())
    assert [len(plans) for plans in tried] == [2000, 500, 500, 500]
    assert tried[2].std(0).tolist() == pytest.approx([0.8, 2], rel=0.1)


@pytest.mark.parametrize(("skip", "steps_per_frame"), [(5, 1), (1, 5)])
def test_each_action_block_lies_between_its_frames(skip, steps_per_frame):
    def episode(first):
        steps = first + np.arange(100.0)
        frames = steps[::steps_per_frame]
        return [frames[:, None, None], frames[:, None], steps.repeat(2).reshape(len(frames), -1)]

    data = SimpleNamespace(sequence=lambda first, key: episode(first)[SEQUENCES.index(key)])
    sampler = ActionWindows(Episodes(data, [0, 1000], SEQUENCES), 3, skip)
    slots, proprio, blocks = map(torch.from_numpy, sampler.load(sampler.choose(0, 0, 500)))
    assert (proprio.diff(dim=1) == 5).all()  # so no window spans two episodes
    assert torch.equal(slots[..., 0], proprio)
    assert torch.equal(blocks[:, :-1, ::2], proprio[:, :-1] + torch.arange(5))


def predictor(**changes):
    settings = {
        "history": 2, "frameskip": 2, "encoder_id": "mine", "normalise": True, "residual": True,
        "slot_dim": 5, "conditioning": "tokens",
        "transformer": {"layers": 2, "width": 32, "heads": 2, "mlp_dim": 64},
    }  # fmt: skip
    if "tokens" in changes:
        shared = ActionCjepaConfig(**settings).model_dump(exclude={"mask", "conditioning"})
        return DinoWm(DinoWmConfig(**shared | changes))
    return ActionCjepa(ActionCjepaConfig(**settings | changes))


def windows(batch):
    """The first of three slots is the pusher, which moves by its actions."""
    actions = 20 * torch.randn(batch, 3, 4)
    moves = actions.view(batch, 3, 2, 2).sum(2)
    position = 256 + 60 * torch.randn(batch, 1, 2) + moves.cumsum(1) - moves
    slots = 0.1 * torch.randn(batch, 1, 3, 5).repeat(1, 3, 1, 1)
    slots[:, :, 0, :2], slots[:, :, 0, 4] = position / 512 - 0.5, 1
    return slots, torch.nn.functional.pad(position, (0, 2)), actions


@pytest.mark.parametrize(
    "changes",
    [
        {"egocentric": True},
        {"conditioning": "slots"},
        {"conditioning": "concatenated"},
        {"tokens": 3},
    ],
)
def test_it_learns_what_actions_do_and_keeps_its_normalisers(tmp_path, changes):
    model = predictor(**changes)
    model.fit_normalisers(*windows(500))
    config = TrainConfig(steps=250, batch_size=32, lr=2e-2, optimizer="muon", validations=1)
    fit_on(model, lambda: windows(32), config, tmp_path / "curves")
    model.save(tmp_path / "model")
    slots, proprio, actions = windows(200)
    seen = slots[:, :2], proprio[:, :2], actions[:, :2]
    next_slots, next_proprio = worldloom.load_model(tmp_path / "model")(*seen)
    for predicted, true in ((next_slots, slots), (next_proprio, proprio)):
        assert (predicted[:, 0] - true[:, 2]).square().mean() < 0.25 * true.diff(
            dim=1
        ).square().mean()
    if "tokens" not in changes:  # DINO-WM has a code for each token's place
        torch.testing.assert_close(
            model(seen[0].flip(2), *seen[1:])[0], next_slots.flip(2), atol=1e-4, rtol=0
        )


def test_narrow_slots_pass_through_the_released_network_as_if_repeated():
    narrow = predictor(conditioning="slots", residual=False)
    wide = predictor(conditioning="slots", residual=False, slot_dim=32)
    wide.load_state_dict(narrow.state_dict() | wide.normaliser.state_dict(prefix="normaliser."))
    slots, proprio, actions = (part[:, :2] / part.std() for part in windows(2))
    expected = wide(slots[..., torch.arange(32) % 5], proprio, actions)
    torch.testing.assert_close(narrow(slots, proprio, actions), (expected[0][..., :5], expected[1]))


@pytest.mark.parametrize("conditioning", ["slots", "tokens"])
def test_an_empty_slot_is_never_hidden(conditioning, monkeypatch):
    model, (slots, proprio, actions), hidden = predictor(conditioning=conditioning), windows(64), []
    slots[:, :, 0] = 0
    tokens = model.tokens
    monkeypatch.setattr(model, "tokens", lambda x, mask: hidden.append(mask) or tokens(x, mask))
    model.loss(slots, proprio, actions)
    by_window = hidden[0].any(1)
    assert not by_window[:, 0].any()
    assert by_window[:, 1].any()
    assert not by_window.any(1).all()  # so some windows are as in planning


def test_a_residual_output_does_not_train_the_embedding_that_it_is_added_to():
    model = predictor(conditioning="slots")  # its head starts at zero, which blocks all other paths
    model.loss(*windows(8))[0].backward()
    assert not model.embed_proprio.weight.grad.any()


def test_dino_wm_as_published_is_causal_by_frame_and_has_no_outer_layers():
    shape = {"layers": 2, "width": 25, "heads": 2, "head_dim": 8, "mlp_dim": 16}
    model, tokens = predictor(tokens=3, residual=False, transformer=shape), torch.randn(1, 2, 3, 25)
    assert not [*model.embed.parameters(), *model.head.parameters()]
    changed = tokens.clone()
    changed[0, 1, 2, 0] += 1
    moved = (model._successors(changed) != model._successors(tokens)).any(3)
    assert moved.tolist() == [[[False] * 3, [True] * 3]]


def test_smooth_positions_start_alike_for_patches_that_are_near():
    torch.manual_seed(0)
    codes = predictor(tokens=49, by_place=True, smooth_positions=True).positions.view(2, 7, 7, -1)
    beside, far = ((codes - codes.roll(gap, 2))[:, :, gap:].square().mean() for gap in (1, 4))
    assert beside < far / 3
    assert codes.diff(dim=0).square().mean() > beside  # the frames can be told apart


def test_dino_wm_plans_from_one_frame_of_history():
    model = predictor(tokens=3, history=1, single_frame_share=0.5)
    slots, proprio, actions = (part[:, :2] for part in windows(4))
    assert model.loss(slots, proprio, actions)[0] > 0
    config = PlannerConfig(
        horizon=2, execute=1, shrink_horizon=True, hold_actions=True, path_weight=0,
        proprio_weight=1, cem=CEM.model_copy(update={"rounds": 1}),
    )  # fmt: skip
    seen = slots[:, 0].numpy(), proprio[:, 0].numpy()
    controller = Controller(model, torch.from_numpy, "mine", config, *seen, 0)
    assert [controller.next_block(*seen).shape for _ in range(2)] == [(4, 2, 2)] * 2


def test_the_patches_axes_pass_over_what_a_small_shift_changes():
    torch.manual_seed(0)
    backbone = {"model": "unused", "image_size": 28, "blocks": 1}
    encoder = PatchTokens(SavedPatchTokensConfig(backbone=backbone, backbone_width=3, axes=1))
    features = torch.randn(200, 4, 3) * torch.tensor([9, 2, 1])
    encoder.fit(features, torch.randn(200, 4, 3) * torch.tensor([9, 0.2, 1]))
    assert encoder.basis[:, 0].abs().tolist() == pytest.approx([0, 0.5, 0], abs=0.08)


def test_a_network_probe_reads_an_angle_that_a_linear_one_cannot():
    angles, sides = np.random.default_rng(0).uniform(-1, 1, (2, 1200, 1))
    inputs = np.c_[angles * np.sign(sides), np.sign(sides)]  # the same code means two things
    errors = []
    for probe in (NetworkProbe(), LinearProbe(2, 1)):
        probe.add(inputs[:1000], angles[:1000])
        errors.append(np.abs(probe.predict(inputs[1000:]) - angles[1000:]).mean())
    assert errors[0] < 0.1 < 0.4 < errors[1]


def test_patches_are_compared_by_place_and_slots_by_matching():
    goal = torch.tensor([[0.0], [2.0]])
    swapped = goal.flip(0)[None, None]
    assert goal_cost(swapped, goal, by_place=True).item() == pytest.approx(4)
    assert goal_cost(swapped, goal) == 0


def test_the_egocentric_view_makes_it_the_same_in_every_direction():
    def turned(values, pairs, centre=0):
        values = values.clone()
        x, y = values[..., 0 : 2 * pairs : 2].clone(), values[..., 1 : 2 * pairs : 2].clone()
        values[..., 0 : 2 * pairs : 2], values[..., 1 : 2 * pairs : 2] = -y, x
        values[..., 0] += centre
        return values

    model, (slots, proprio, actions) = (
        predictor(egocentric=True, residual=False),
        (p[:, :2] for p in windows(4)),
    )
    plain = model(slots, proprio, actions)[0]
    rotated = model(turned(slots, 2), turned(proprio, 2, 512), turned(actions, 2))[0]
    torch.testing.assert_close(rotated, turned(plain, 2), atol=1e-3, rtol=0)


def test_dino_wm_reads_a_short_history_as_the_start_of_a_whole_one():
    model, (slots, proprio, actions) = predictor(tokens=3, residual=False), windows(2)
    seen = slots[:, :2], proprio[:, :2] / 512, actions[:, :2] / 20
    first = model._successors(model._joined(*seen))[:, :1, :, :5]
    torch.testing.assert_close(model(*(part[:, :1] for part in seen))[0], first)


@pytest.mark.parametrize("conditioning", ["slots", "tokens", "concatenated"])
def test_a_short_history_takes_the_last_temporal_embeddings(conditioning):
    longer = predictor(history=3, residual=False, conditioning=conditioning)
    shorter = predictor(residual=False, conditioning=conditioning)
    last = {"temporal_embedding": longer.temporal_embedding[1:]}
    shorter.load_state_dict(longer.state_dict() | last)
    seen = [part[:, :2] for part in windows(2)]
    torch.testing.assert_close(longer(*seen), shorter(*seen))


def test_another_frameskip_or_history_is_refused():
    slots, proprio, actions = windows(1)
    for seen in ((slots, proprio, actions), (slots[:, :2], proprio[:, :2], torch.zeros(1, 2, 10))):
        with pytest.raises(WorldloomError, match="has history 2, frameskip 2"):
            predictor()(*seen)


class PointMass:
    """A perfect model of one slot that moves by its actions."""

    config = SimpleNamespace(
        history=2,
        frameskip=2,
        encoder_id="mine",
        by_place=False,
        controls=ActionCjepaConfig().controls,
    )
    widest = 4096
    proprio_normaliser = SimpleNamespace(std=torch.ones(4))

    def __call__(self, slots, proprio, actions):
        return slots[:, -1:] + actions[:, -1].view(-1, 1, 2, 2).sum(2, keepdim=True), proprio[
            :, -1:
        ]


@pytest.mark.parametrize("hold_actions", [True, False])
def test_the_controller_arrives_on_time_and_refuses_another_encoder(hold_actions):
    config = PlannerConfig(
        horizon=3,
        execute=1,
        shrink_horizon=True,
        hold_actions=hold_actions,
        path_weight=0,
        proprio_weight=0,
        cem=CEM,
    )
    goals, proprio, positions = (
        np.array([[[9.0, -4.0]], [[-7.0, 2.0]]]),
        np.zeros((2, 4)),
        np.zeros((2, 1, 2)),
    )
    controller = Controller(PointMass(), torch.from_numpy, "mine", config, goals, proprio, 0)
    for _ in range(3):
        positions = positions + controller.next_block(positions, proprio).sum(1, keepdims=True)
    np.testing.assert_allclose(positions, goals, atol=0.1)
    objective, plans = (
        controller.objective(),
        torch.randn(2, 4, *controller.plan.shape[2:])[:, :, None],
    )
    both, second = objective(plans, torch.arange(2)), objective(plans[1:], torch.tensor([1]))
    torch.testing.assert_close(second, both[1:])
    with pytest.raises(WorldloomError, match="another encoder"):
        Controller(PointMass(), torch.from_numpy, "other", config, goals, proprio, 0)


@pytest.mark.parametrize(
    ("changes", "frames", "earlier_action"),
    [
        ({}, [[1, 1], [1, 2]], True),
        ({"pad_history": False}, [[1], [1, 2]], True),
        ({"observed": "current"}, [[1, 1], [2, 2]], False),
        ({"observed": "current", "pad_history": False}, [[1], [2]], False),
    ],
)
def test_the_frames_that_a_plan_starts_from(changes, frames, earlier_action):
    calls = []

    class Watched(PointMass):
        short_histories = True

        def __call__(self, slots, proprio, actions):
            calls.append((slots[0, :, 0, 0].tolist(), bool(actions[0, :-1].any())))
            return super().__call__(slots, proprio, actions)

    config = PlannerConfig(
        horizon=1, execute=1, shrink_horizon=False, hold_actions=False, path_weight=0,
        proprio_weight=0, cem=CEM.model_copy(update={"rounds": 1}), **changes,
    )  # fmt: skip
    ones, felt = np.ones((1, 1, 2)), np.zeros((1, 4))
    controller = Controller(Watched(), torch.from_numpy, "mine", config, 5 * ones, felt, 0)
    for frame in (ones, 2 * ones):
        controller.next_block(frame, felt)
    assert calls == [(frames[0], False), (frames[1], earlier_action)]


def test_a_slot_that_moves_by_itself_is_found_and_left_out_of_the_cost(tmp_path):
    def with_a_drifter(batch):
        slots, proprio, actions = windows(batch)
        slots[:, :, 1, :2] += 0.05 * torch.randn(batch, 3, 2).cumsum(1)
        return slots, proprio, actions

    model = predictor(mask={"num_slots": 0}, steered_slots=[0])
    model.fit_normalisers(*with_a_drifter(500))
    config = TrainConfig(steps=150, batch_size=32, lr=1e-2, optimizer="muon", validations=1)
    fit_on(model, lambda: with_a_drifter(32), config, tmp_path)
    found = steered_slots(model.eval(), *with_a_drifter(500))
    assert (0 in found, 1 in found) == (True, False)

    planner = PlannerConfig(
        horizon=1, execute=1, shrink_horizon=True, hold_actions=True, path_weight=0,
        proprio_weight=0, cem=CEM,
    )  # fmt: skip
    slots, proprio, _ = (part[:, 0].numpy() for part in with_a_drifter(1))

    def first_block(drifter_shift):
        goal = slots + np.float32([0.005, drifter_shift, 0])[:, None]
        controller = Controller(model, torch.from_numpy, "mine", planner, goal, proprio, 0)
        return controller.next_block(slots, proprio)

    np.testing.assert_array_equal(first_block(0), first_block(5))
