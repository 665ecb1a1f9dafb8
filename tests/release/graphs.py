"""Building a project's graph as DVC would, without its seconds of start-up for each stage."""

import shlex
from graphlib import TopologicalSorter
from pathlib import Path

from dvc.repo import Repo
from ruamel.yaml import YAML


def read_yaml(path):
    return YAML(typ="safe").load(path)


def edit_params(project, changes):
    """Replace the value at each dotted key."""
    params = read_yaml(project / "params.yaml")
    for key, value in changes.items():
        *parents, last = key.split(".")
        block = params
        for parent in parents:
            block = block[parent]
        block[last] = value
    YAML().dump(params, project / "params.yaml")


def stages_of(project):
    """DVC's stages by name, such as `prm_train@prm-0`, each after those that it depends on."""
    config = {"core": {"site_cache_dir": str(project.parent / "dvc-site")}}
    with Repo(str(project), config=config) as repo:
        ordered = TopologicalSorter(repo.index.graph.adj).static_order()
        return {stage.name: stage for stage in ordered}


def _absent(entries):
    return [entry.def_path for entry in entries if not Path(entry.fs_path).exists()]


def build(stages, run):
    """Run each stage's command. Like DVC, stop at a missing dependency or output."""
    for name, stage in stages.items():
        assert not _absent(stage.deps), f"{name} depends on {_absent(stage.deps)}"
        program, *words = shlex.split(stage.cmd)
        assert program == "worldloom", stage.cmd
        run(*words, cwd=stage.wdir)
        assert not _absent(stage.outs), f"{name} did not write {_absent(stage.outs)}"
