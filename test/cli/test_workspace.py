"""The runner's temporary directory is removed, whatever the permissions of its contents."""

import os
import subprocess
from pathlib import Path

from support import CLI, make_model, make_node, make_noise, save_model

SCRIPT = """cd "$(dirname "$1")"
mkdir -p read_only/closed/inner && touch read_only/closed/inner/file
chmod 0 read_only/closed/inner read_only/closed && chmod 500 read_only && exit 7
"""


def test_read_only_subdirectories_are_removed(tmp_path):
    (tmp_path / "tmp").mkdir()
    Path("runner.sh").write_text(SCRIPT)
    model = save_model(make_model([make_node("Neg", "x", "y")], {"x": make_noise(4)}))
    # Root ignores permissions unless it drops these capabilities.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    runner = "sh runner.sh {model} {input} {output}"
    done = subprocess.run(
        [*prefix, CLI, "compare", model, "--runner", runner],
        env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "exited with status 7" in done.stderr
    assert not os.listdir("tmp")
