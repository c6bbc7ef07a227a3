"""Hatchling's hook: has the Makefile build the libraries and the command, and adds them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILD = "build/pip"
PACKAGED = "nnparity/_native"


def make(root: Path, *arguments: str, stdout: int | None = None) -> str:
    # The options and job server of a make that started pip are not meant for this one.
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    environment.setdefault("CFLAGS", "-O2")
    command = ["make", "--no-print-directory", f"BUILD={BUILD}", *arguments]
    done = subprocess.run(command, cwd=root, env=environment, stdout=stdout, text=True)
    if done.returncode != 0:
        sys.exit("nnparity: its C library did not build; the reason is above.")
    return done.stdout


def require_dependencies(root: Path) -> None:
    if sys.platform != "linux":
        sys.exit("nnparity builds only on Linux.")
    missing = ["make"]
    if shutil.which("make"):
        missing = make(root, "native-needs", stdout=subprocess.PIPE).split()
    if missing:
        listing = ["/bin/sh", "scripts/setup.sh", "list"]
        packages = subprocess.check_output(listing, cwd=root, text=True).strip()
        sys.exit(
            f"nnparity builds a C library, for which these are missing: {', '.join(missing)}.\n"
            f"On Debian or Ubuntu, run this and try again:\n\n"
            f"    sudo apt-get install make {packages}\n"
        )


class NativeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        require_dependencies(root)
        make(root, f"-j{len(os.sched_getaffinity(0))}", "native")
        native = root / BUILD / "native"
        if version == "editable":
            shutil.rmtree(root / "python" / PACKAGED, ignore_errors=True)
            shutil.copytree(native, root / "python" / PACKAGED)
        else:
            build_data["force_include"][str(native)] = PACKAGED
        # ctypes needs no particular Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(tag=f"py3-none-{platform}", pure_python=False)
