"""Running `worldloom` commands without paying for the imports each time.

One helper process, which is this file, imports the libraries and forks a child for each command.
"""

import gc
import json
import multiprocessing
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

LIBRARIES = (
    "dvc.api", "dvc.repo", "dvclive", "gym_pusht.envs", "joblib", "lemminflect",
    "matplotlib.figure", "pandas", "pyarrow.dataset", "scipy.stats", "torch._dynamo",
    "transformers.models.auto.modeling_auto", "transformers.models.auto.tokenization_auto",
    "transformers.models.dinov2.modeling_dinov2", "transformers.models.sam2.modeling_sam2",
)  # fmt: skip


@contextmanager
def forked_worldloom(scratch):
    """Yield `run(*words, cwd, check=True)`, which returns the finished `worldloom` command."""
    variables = {
        "OMP_NUM_THREADS": "1",  # a pool of threads does not survive a fork
        "LOKY_MAX_CPU_COUNT": "1",  # joblib's workers would import everything again
        "DVC_SITE_CACHE_DIR": str(scratch / "dvc-site"),
    }
    logs = scratch / "stdout", scratch / "stderr"
    with subprocess.Popen(
        [sys.executable, "-P", __file__, *logs],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | variables,
        text=True,
    ) as helper:

        def run(*words, cwd, check=True):
            words = ["worldloom", *map(str, words)]
            print(json.dumps([words, str(cwd)]), file=helper.stdin, flush=True)
            code = int(helper.stdout.readline())
            done = subprocess.CompletedProcess(words, code, *(log.read_text() for log in logs))
            assert not (check and code), f"{' '.join(words)}\n{done.stderr[-4000:]}"
            return done

        yield run


def _run(main, words, cwd, logs):
    for descriptor, log in enumerate(logs, 1):
        with log.open("w") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    sys.argv = words
    sys.exit(main())


def _serve(logs):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # some libraries print as they are imported
    for library in LIBRARIES:
        import_module(library)
    package = import_module("worldloom")
    for name in package.__all__:  # each loads on first use
        getattr(package, name)
    import_module("worldloom.cli.commands")
    main = entry_points(group="console_scripts")["worldloom"].load()
    gc.freeze()  # or each child's collector would copy all of this memory
    for line in sys.stdin:
        child = multiprocessing.get_context("fork").Process(
            target=_run, args=(main, *json.loads(line), logs)
        )
        child.start()
        child.join()
        print(child.exitcode, file=replies, flush=True)


if __name__ == "__main__":
    _serve([Path(log) for log in sys.argv[1:]])
