"""The example of another workspace runs and trains, through its own op and vertex."""

import re
import subprocess
import sys


def test_it_reports_its_vertex_and_learns(tmp_path):
    model = tmp_path / "swish.onnx"
    subprocess.run([sys.executable, "examples/outside/make_model.py", model], check=True)
    printed = subprocess.check_output(["examples/outside/swish", model], text=True)
    assert '"norm" (SoftNorm)' in printed
    first, last = map(float, re.search(r"from (\S+) to (\S+)", printed).groups())
    assert last < first / 4
