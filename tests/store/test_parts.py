import sys

import numpy as np
from helpers import ROOT, command, store_of


def test_no_process_reads_a_store_before_the_first_has_put_it_in_place(tmp_path):
    store_of(tmp_path / "slots", "slots", {"old": [np.ones((1, 1))]})
    (tmp_path / "params.yaml").write_text("processes: 2")
    command(sys.executable, ROOT / "tests/store/late_stage.py", cwd=tmp_path)
    assert [(tmp_path / f"read by {rank}").read_text() for rank in (0, 1)] == ["new", "new"]
