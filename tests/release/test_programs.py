"""The commands, params, stages and projects of a release keep working."""

import csv
import io
import json
import re
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import command
from projects import dvc, read
from release.forked import forked_worldloom
from release.graphs import build, edit_params, read_yaml, stages_of

import worldloom
from worldloom.evaluation.comparison.pairs import DEFINITIONS
from worldloom.evaluation.settings import settings_of
from worldloom.pipeline.params import sources_in

# As CHANGELOG.md says.
DROPPED = r"useful_horizon_pixels|_changed_(l1|psnr|ssim)|^shuffled_(changed_l2|l1|l2|psnr|ssim)"
RECIPES = ("reason", "plan", "cdlam", "prm")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with forked_worldloom(tmp_path_factory.mktemp("forked")) as run:
        yield run


@pytest.fixture
def released(held, tmp_path):
    """As the release's `init --preset toy` made it."""
    project = shutil.copytree(held / "project", tmp_path / "project")
    identity = "config user.name test", "config user.email test@localhost"
    for words in ("init", *identity, "add --all", "commit --message start"):
        command("git", *words.split(), cwd=project)
    return project


@pytest.fixture
def project(released, run):
    """After the changelog's upgrade steps."""
    run("upgrade", cwd=released)
    run("preset", "toy", cwd=released)
    return released


@pytest.mark.parametrize("release", ["5ea24db"], indirect=True)
def test_the_last_releases_graph_and_params_are_refused_with_the_upgrade_step(released, run):
    assert "worldloom upgrade" in run("stage", "fingerprints", cwd=released, check=False).stderr
    run("upgrade", cwd=released)
    for recipe in RECIPES:
        assert "CHANGELOG.md" in run("stage", f"{recipe}/params", cwd=released, check=False).stderr
    run("preset", "toy", cwd=released)
    assert set(sources_in(read_yaml(released / "params.yaml")).values()) == {"built-in"}
    for recipe in RECIPES:
        run("stage", f"{recipe}/params", cwd=released)


def test_every_preset_and_main_stage_keeps_its_name(held, released, run):
    before = {name.partition("@")[0] for name in stages_of(released)}
    run("upgrade", cwd=released)
    for preset in {path.stem for path in held.glob("params/*")} - {"checkout", "optional-keys"}:
        run("preset", preset, cwd=released)
        assert read_yaml(released / "params.yaml")["preset"] == preset
    main = {name for name in before if re.search("(data|decode|slots|train|eval|report)$", name)}
    assert main <= {name.partition("@")[0] for name in stages_of(released)}


def test_upgrade_gives_a_project_the_installed_graph_and_loses_no_edit(released, run):
    project = released
    assert "worldloom upgrade" in run("stage", "prm/arm", cwd=project, check=False).stderr
    graph = (project / "dvc.yaml").read_text()
    (project / "dvc.yaml").write_text(graph + "# mine\n")
    assert "Commit them first" in run("upgrade", cwd=project, check=False).stderr
    (project / "dvc.yaml").write_text(graph)
    run("upgrade", cwd=project)
    run("preset", "toy", cwd=project)
    stages = stages_of(project)
    build({name: stages[name] for name in ("code", "prm_params", "prm_arm")}, run)
    assert not run("stage", "prm/arm", cwd=project).stderr


def keys_of(block, prefix=""):
    nested = (keys_of(v, f"{prefix}{k}.") for k, v in block.items() if isinstance(v, dict))
    return {prefix + key for key in block}.union(*nested)


def test_an_upgraded_project_builds_and_its_results_keep_their_fields(held, project, run):
    build(stages_of(project), run)
    for recipe in RECIPES:
        then, now = (root / "reports" / recipe for root in (held, project))
        lost = keys_of(read(then / "metrics.json")) - keys_of(read(now / "metrics.json"))
        # These need two colliding objects in slots of their own, which is luck for a toy encoder.
        lost = [key for key in lost if not key.endswith(("edited_error", "_auroc"))]
        assert all(re.search(DROPPED, key) for key in lost)
        before, after = (pd.read_parquet(folder / "results.parquet") for folder in (then, now))
        assert all(re.search(DROPPED, column) for column in set(before) - set(after))
        assert set(before.arm) <= set(after.arm)
        scores = DEFINITIONS[recipe].scores(after)
        assert not DEFINITIONS[recipe].undefined(scores)
        assert all(settings_of(after, arm, score) for arm in set(after.arm) for score in scores)
        claims = {claim["id"]: claim for claim in read(now / "claims.json")}
        left_out = read(now / "claims_left_out.json")
        for claim in read(then / "claims.json"):
            assert claim["id"] in left_out or claim.keys() <= claims[claim["id"]].keys()


def scene_of(name):
    return int(re.findall(r"\d+", name.removesuffix(".mp4"))[-1])


def test_stored_slots_serve_as_published_ones(held, recorded, project, run):
    edit_params(project, {"reason.published_slots": {"theirs": str(held / "stores/slots")}})
    names = "code", "reason_params", "reason_data", "reason_decode", "reason_published@theirs"
    build({name: stage for name, stage in stages_of(project).items() if name in names}, run)
    found = worldloom.open_slots(project / "data/reason/slots/theirs")
    stored = recorded("slots/")
    assert len(found) == len(stored) == 20
    for key, slots in stored.items():
        (name,) = (name for name in found if scene_of(name) == scene_of(key))
        np.testing.assert_array_equal(found[name][:], slots)


def test_stored_results_are_reported_and_compared(held, project, run):
    """The graph only copies the release's results, with `plan`'s reversed by a param."""
    shutil.copytree(held / "reports", project / "kept")
    results = pd.read_parquet(project / "kept/plan/results.parquet")
    results.assign(strict_any=~results.strict_any).to_parquet(project / "kept/reversed.parquet")
    copy = "cp -r kept/. reports && cp kept/${file} reports/plan/results.parquet"
    outs = [f"reports/plan/{name}" for name in ("results.parquet", "claims.json")]
    graph = {"stages": {"plan_eval": {"cmd": copy, "outs": outs}}}
    (project / "dvc.yaml").write_text(json.dumps(graph))
    for file in ("plan/results.parquet", "reversed.parquet"):
        edit_params(project, {"file": file})
        dvc(project, "repro")
        for words in ("add --all", "commit --message built"):
            command("git", *words.split(), cwd=project)
    assert "strict_any" in run("compare", "HEAD~1", "HEAD", cwd=project).stdout

    shutil.copytree(held / "reports", project / "reports", dirs_exist_ok=True)
    run("stage", "report", cwd=project)
    page = (project / "reports/index.html").read_text()
    for recipe in RECIPES:
        assert all(claim["id"] in page for claim in read(held / f"reports/{recipe}/claims.json"))


def test_ingest_and_inspect_take_their_flags(held, recorded, tmp_path, run):
    videos = held / "sources/videos"
    run("ingest", videos, "native", "--decoder", "pyav", cwd=tmp_path)
    for episode in worldloom.open_episodes(tmp_path / "native"):
        stored = recorded("ingested/frames/")[episode.name]
        assert np.abs(episode.frames[:].astype(int) - stored).mean() < 1
    run("ingest", videos, "small", "--size", "8x12", "--skip-bad", cwd=tmp_path)
    assert worldloom.open_episodes(tmp_path / "small")[0].frames.shape == (3, 8, 12, 3)
    run("inspect", videos, "--sheet", "sheet.png", cwd=tmp_path)
    assert cv2.imread(str(tmp_path / "sheet.png")) is not None
    for name in ("ingest", "inspect"):
        usage = run(name, "--help", cwd=tmp_path).stdout
        assert "--camera" in usage
        assert "--action-key" in usage


def test_fdce_takes_its_flags_and_keeps_its_keys(held, tmp_path, run):
    pair = [held / f"sources/{name}.mp4" for name in ("reference", "generated")]
    mask = np.zeros((96, 96), np.uint8)
    mask[8:40, 20:60] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    for prompt in (["--mask", "mask.png"], ["--box", "20,8,60,40"]):
        found = json.loads(run("fdce", *pair, *prompt, "--json", cwd=tmp_path).stdout)
        # After t frames the two are t pixels apart, for t from 1 to 5.
        assert found["fdce"] == pytest.approx(3, abs=0.6)
    tracks = np.arange(3.0)[:, None, None] * [[3, 4]]
    assert worldloom.fdce(generated=0 * tracks, reference=tracks) == pytest.approx(7.5)


def test_verbs_takes_its_flags(tmp_path, run):
    (tmp_path / "table.csv").write_text("text\nopen the drawer\n")
    model = "sentence-transformers/all-MiniLM-L6-v2"
    done = run(
        "verbs", "table.csv", "--column", "text", "--details", "--model", model, cwd=tmp_path
    )
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert row.keys() == {"text", "primitive", "main_verb", "confidence"}
    assert row["primitive"] == "open"


def test_bad_input_ends_in_one_line_or_one_exception(tmp_path, run):
    done = run("inspect", "nowhere", cwd=tmp_path, check=False)
    assert done.returncode
    assert done.stderr.startswith("error: ")
    for call in (worldloom.load_model, worldloom.open_episodes):
        with pytest.raises(worldloom.WorldloomError):
            call(path=tmp_path)
