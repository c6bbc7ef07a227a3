"""Tests independence of the locale. Turkish has decimal commas, and 'I' lowercases to U+0131."""

import os
import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from lane_network import BODY_RELU, FEED, MODEL, UP, make_target_dump
from support import BUILD, ROOT, run_command, save_model, save_tensors
from vendors import write_file, write_rknn

LOCALE = "tr_TR.ISO-8859-9"
PROFILE = """FORMAT = 1
NAME = mine
[slope]
SEVERITY = error
KIND = wrong-values
when = @alpha > 0.05
MESSAGE = a steep slope
EVIDENCE = none
"""


def build_locale_directory():
    """localedef needs Debian's `locales`, which `make setup test` installs."""
    directory = BUILD / "locales"
    if not (directory / LOCALE / "LC_IDENTIFICATION").exists():
        directory.mkdir(exist_ok=True)
        run_command("localedef", "-i", "tr_TR", "-f", "ISO-8859-9", directory / LOCALE)
    return directory


def run_in_locale(locale, formatted_half):
    environment = os.environ | {
        "LOCPATH": str(build_locale_directory()),
        "PYTHONPATH": str(ROOT / "python"),
    }
    script = Path(__file__).with_name("in_locale.py")
    assert run_command(sys.executable, script, locale, "out", env=environment).stdout.split() == [
        formatted_half
    ]
    output_directory = Path("out").rename(locale)
    return {
        str(p.relative_to(output_directory)): p.read_bytes()
        for p in output_directory.rglob("*")
        if p.is_file()
    }


def test_every_file_and_message_is_the_same():
    faulty = make_target_dump(BODY_RELU, UP)
    save_model(MODEL)
    np.save("x.npy", FEED["image"])
    write_file("X.BIN", FEED["image"].tobytes())
    Image.new("RGB", (20, 12), "red").save("p.png")
    save_tensors(faulty, "d.npz")
    save_tensors(make_target_dump(), "clean.npz")
    write_rknn("rknn", {"simulator": faulty})
    write_file("my.profile", PROFILE)
    c_files, turkish_files = run_in_locale("C", "0.5"), run_in_locale(LOCALE, "0,5")
    assert re.search(rb"0\.01\b", c_files["rknn.txt"])
    assert b"a steep slope" in c_files["profile.txt"]
    assert b"No such file" in c_files["missing.txt"]
    assert turkish_files.keys() == c_files.keys()
    for name in c_files:
        assert turkish_files[name] == c_files[name], name
