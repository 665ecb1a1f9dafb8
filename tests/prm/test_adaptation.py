import pandas as pd
import pytest

from worldloom.evaluation.claims import Claims
from worldloom.recipes.prm.new_games import NewGames
from worldloom.recipes.prm.report import new_games_part

# The model's error and that under shuffled actions, as shares of copying's.
ERRORS = {
    ("pretrained", 0): (1.5, 1.5),
    ("pretrained", 1): (0.8, 0.9),
    ("pretrained", 4): (0.6, 0.9),
    ("fresh", 1): (0.9, 0.9),  # it beats copying, but not by the actions
    ("fresh", 4): (0.7, 0.9),
}


def new_games(collapsed=(), seeds=3):
    rows = [
        {"start": start, "episodes": count, "episode": episode, "seed": seed, "copy": 1.0}
        | {"model": model, "shuffled": shuffled, "collapsed": (start, count) in collapsed}
        for (start, count), (model, shuffled) in ERRORS.items()
        for episode in range(24)
        for seed in range(seeds)
    ]
    return NewGames(pd.DataFrame(rows))


def test_a_game_is_learned_once_both_controls_are_beaten_without_collapse():
    assert [new_games().episodes_needed(start) for start in ("pretrained", "fresh")] == [1, 4]
    collapsed = new_games([("fresh", 4)])
    assert collapsed.episodes_needed("fresh") is None
    said = new_games_part(collapsed, "a").text[0]
    assert "needs 1 episode(s) of it, and a fresh one more than 4." in said


@pytest.mark.parametrize(
    ("found", "note"),
    [(new_games(seeds=1), "needs 3 training seeds"), (new_games([("fresh", 1)]), "collapsed")],
)
def test_pretraining_is_judged_at_the_fewest_episodes_and_needs_seeds_and_sound_models(found, note):
    claims = Claims()
    found.add_claim(claims)
    (claim,) = claims.judged
    assert claim.difference == pytest.approx(-0.1)
    assert claim.verdict == "inconclusive"
    assert note in claim.note
