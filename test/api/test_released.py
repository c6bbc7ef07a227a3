"""Programs and stored files of earlier releases. The test/released-* directories never change."""

import os
import sys

import pytest

from support import BUILD, CLI, ROOT, run_command

RELEASES = sorted((ROOT / "test").glob("released-*"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.mark.parametrize("script", ["cli.sh", "stored.sh"])
def test_the_command_line_and_stored_files(release, script):
    run_command("sh", release / script, ROOT, CLI)


def test_the_python_client(release):
    run_command(sys.executable, release / "client.py", ROOT)


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -std=c++11 -x c++"])
def test_the_c_client(release, compiler):
    library_directory = BUILD / "lib"
    flags = ["-I", ROOT / "include", "-L", library_directory, "-lnnparity", "-lm"]
    run_command(*compiler.split(), release / "client.c", *flags, "-o", "client")
    run_command("./client", ROOT, env=os.environ | {"LD_LIBRARY_PATH": str(library_directory)})
