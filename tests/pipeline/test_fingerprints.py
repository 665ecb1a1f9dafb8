"""Which fingerprints an edit changes, in a copy of the checkout. DVC is not needed to tell."""

import ast
import re
import shutil
import sys

import pytest
from helpers import ROOT, command
from projects import set_params

from worldloom.pipeline.imports import file_hash, tree_hash

# Each line has a construct whose tree differs between Python versions.
SAMPLE = """
def scaled(x, /, by=2, *, unit=None, **rest) -> str:
    return f"{x * by:>{rest['width']}.2f} {unit!r:}" "\u00e9" f"{x=}" u"plain"
class Empty: ...
table = {**rest, 1: b"", None: [y async for y in z if not y][::-1]}
"""


def test_a_hash_is_the_same_in_every_version_of_python():
    assert tree_hash(ast.parse(SAMPLE)) == "729e0576765a2b3d"


@pytest.mark.parametrize(
    ("edited", "same"),
    [
        ('"""Module."""\ndef f(a):\n    """Twice."""\n    return 2 * a  # doubled', True),
        ("def f(\r\n    a,\r\n):\r\n\r\n\treturn (2*a)", True),
        ("def f(a):\n    return 2.0 * a", False),
        ("def f(a):\n    return a * 2", False),
        ("def f(a=None):\n    return 2 * a", False),
        ("def f(a):\n    return 2 *", False),
    ],
)
def test_only_what_a_module_does_counts(edited, same):
    plain = file_hash("f.py", b"def f(a):\n    return 2 * a")
    assert (file_hash("f.py", edited.encode()) == plain) == same


def test_empty_values_are_told_apart():
    values = "None", "[]", "()", "''", "b''", "0", "False", "'None'", "'[]'", "...", "f''", "{}"
    assert len({file_hash("f.py", f"x = {value}".encode()) for value in values}) == len(values)


def fingerprints(project):
    path = f"src:{project.parent / 'elsewhere'}"
    command(sys.executable, "stages/fingerprints.py", cwd=project, env={"PYTHONPATH": path})
    code = project / "data/code"
    return {str(f.relative_to(code)): f.read_bytes() for f in code.rglob("*") if f.is_file()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("fingerprints") / "project"


@pytest.fixture(scope="module")
def changed_by(project):
    """`changed_by(text, *files)` adds the text to them, and gives the fingerprints that change.

    Those that sum up a recipe come only with `origins`, and then alone.
    """
    for folder in ("src", "stages"):
        shutil.copytree(ROOT / folder, project / folder)
    shutil.copy(ROOT / "dvc.yaml", project)
    shutil.copy(ROOT / "src/worldloom/pipeline/presets/small.yaml", project / "params.yaml")
    files = {
        "mine.py": "import numpy\nfrom lab import blocks\n",
        "weights.bin": "",
        "../elsewhere/lab/__init__.py": "",
        "../elsewhere/lab/blocks.py": "from .layers import *\n",
        "../elsewhere/lab/layers.py": "",
        "../elsewhere/lab/unused.py": "",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    options = {"path": "weights.bin", "mode": "data", "home": "./", "long": "x" * 999}
    arms = {"mine": {"system": "mine:Net", "options": options}, "lost": {"system": "no.such:Net"}}
    set_params(project, {"reason": {"arms": arms | {"../bad": {}, "null": None}}})
    before = fingerprints(project)

    def changed_by(text, *names, origins=False):
        kept = {name: (project / name).read_text() for name in names}
        for name, original in kept.items():
            (project / name).write_text(f"{original}\n{text}\n")
        after = fingerprints(project)
        for name, original in kept.items():
            (project / name).write_text(original)
        return {
            name
            for name in before
            if before[name] != after[name] and ("origins/" in name) == origins
        }

    return changed_by


def test_a_comment_in_every_module_changes_nothing(changed_by):
    modules = [
        path.relative_to(ROOT) for f in ("src", "stages") for path in (ROOT / f).rglob("*.py")
    ]
    assert changed_by("# edited", *modules, "mine.py") == set()


def test_remembered_summaries_give_the_same_fingerprints_even_if_cut_short(project, changed_by):
    remembered = fingerprints(project)
    summaries = project / "data/.progress/modules.json"
    summaries.write_bytes(summaries.read_bytes()[:999])
    assert fingerprints(project) == remembered


def test_a_reports_code_and_template_reach_only_pages(changed_by):
    assert changed_by("EDITED = 1", "src/worldloom/recipes/reason/report.py") == {"reason_report"}
    pages = {"report", "study", *(f"{r}_report" for r in ("reason", "plan", "cdlam", "prm"))}
    assert changed_by("<p>", "src/worldloom/report/page.html") == pages


def test_an_encoders_code_reaches_only_that_encoder(changed_by):
    assert changed_by("EDITED = 1", "src/worldloom/encoders/colours.py") == {
        "models/plan/encoders/colours",
        "trainers/plan/encoders/colours",
    }
    assert changed_by("EDITED = 1", "src/worldloom/extensions/motion/collages.py") == {
        "trainers/reason/encoders/motion",
        "trainers/plan/encoders/motion",
    }


@pytest.mark.parametrize("file", ["mine.py", "../elsewhere/lab/layers.py", "weights.bin"])
def test_what_a_users_system_imports_or_names_reaches_only_its_arm(changed_by, file):
    assert changed_by("EDITED = 1", file) == {
        "models/reason/arms/mine",
        "trainers/reason/arms/mine",
    }


@pytest.mark.parametrize(
    ("file", "recipes"),
    [
        ("weights.bin", ["reason"]),
        ("src/worldloom/extensions/motion/collages.py", ["reason", "plan"]),
        ("src/worldloom/report/page.py", []),
    ],
)
def test_a_recipes_origin_has_all_that_leads_to_its_results(changed_by, file, recipes):
    assert changed_by("EDITED = 1", file, origins=True) == {f"origins/{name}" for name in recipes}


def test_the_code_that_starts_and_resumes_stages_is_in_no_fingerprint(changed_by):
    plumbing = "params", "errors", "resume", "plugins", "stage", "systems"
    assert changed_by("EDITED = 1", *(f"src/worldloom/pipeline/{n}.py" for n in plumbing)) == set()
    assert "reason_train" in changed_by("EDITED = 1", "src/worldloom/pipeline/arms.py")


@pytest.mark.parametrize(
    ("paper", "reached", "spared"),
    [
        ("cjepa", "trainers/plan/arms/cjepa", "cdlam|prm|encoder|slots"),
        ("cdlam", "cdlam_lam", "reason|plan|prm|pretrain"),
        ("prm", "trainers/prm/arms/prm", "reason|plan|cdlam"),
    ],
)
def test_a_papers_loss_reaches_what_trains_by_it_and_no_other_recipe(
    changed_by, paper, reached, spared
):
    changed = changed_by("EDITED = 1", f"src/worldloom/{paper}/loss.py")
    assert reached in changed
    assert not [name for name in changed if re.search(spared, name)]


def test_code_that_nothing_imports_and_a_new_system_change_nothing(changed_by):
    files = "../elsewhere/lab/unused.py", "src/worldloom/cli/data.py"
    assert changed_by("EDITED = 1", *files) == set()
    assert changed_by("  new: {settings: a:B}", "src/worldloom/pipeline/built_in.yaml") == set()
