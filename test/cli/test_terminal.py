"""Tests help, version and terminal-only output."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from lane_network import FEED, MODEL, UP, make_target_dump
from support import CLI, ROOT, parse_json, run_cli, save_inputs, save_model, save_tensors

COLOR = re.compile(r"\x1b\[[\d;]*m")
PROGRESS_BAR = re.compile(r"\[#* *\] \d+/\d+")
COMMANDS = ["compare", "run", "info"]


def test_version_matches_header():
    header = (ROOT / "include/nnparity/base.h").read_text()
    (version,) = re.findall(r'define NNPAR_VERSION "(.*)"', header)
    assert run_cli("--version").stdout == f"nnparity {version}\n"


@pytest.mark.parametrize("word", ["--help", "-h", "help"])
def test_help_names_the_commands_and_exit_statuses(word):
    text = run_cli(word).stdout
    assert all(f"\n  {command} " in text for command in COMMANDS)
    assert "Examples:" in text
    assert "Exit status" in text


def test_no_arguments_is_an_error_that_shows_the_help():
    assert run_cli(status=2).stderr == run_cli("--help").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_of_a_command_use_only_its_options(command):
    text = run_cli(command, "--help").stdout
    options, examples = text.split("Examples:")
    lines = re.findall(rf"^  nnparity {command} [^#\n]*", examples, re.MULTILINE)
    used = {word for line in lines for word in line.split() if word.startswith("-")}
    assert used
    assert used <= set(options.replace(",", " ").split())
    assert run_cli("help", command).stdout == text


def compare_on_terminal(streams, *options, **environment):
    """Attaches `streams` to a pty. Returns the pty output and the redirected output."""
    dump = save_tensors(make_target_dump(UP), "dump.npz")
    command = [CLI, "compare", save_model(MODEL), *save_inputs(FEED), "--against", dump, *options]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    screen, terminal = pty.openpty()
    terminal_output = b""
    with open("elsewhere.txt", "w+") as redirect_file:
        targets = {
            name: terminal if name in streams else redirect_file for name in ("stdout", "stderr")
        }
        with subprocess.Popen(command, env=environment, **targets) as process:
            os.close(terminal)
            with contextlib.suppress(OSError):  # Linux returns EIO once the other end is closed
                while chunk := os.read(screen, 4096):
                    terminal_output += chunk
        os.close(screen)
        assert process.returncode == 1
        redirect_file.seek(0)
        return terminal_output.decode(), redirect_file.read()


def test_terminal_gets_color_and_erased_progress_bar():
    terminal_output, _ = compare_on_terminal(["stdout", "stderr"])
    progress, verdict = terminal_output.rsplit("\r\x1b[K", 1)
    assert PROGRESS_BAR.search(progress)
    assert COLOR.match(verdict)
    assert COLOR.sub("", verdict).startswith("DIVERGED")
    assert not PROGRESS_BAR.search(verdict)


@pytest.mark.parametrize(("streams", "term"), [([], "xterm"), (["stdout", "stderr"], "dumb")])
def test_files_and_dumb_terminals_get_plain_text(streams, term):
    text = "".join(compare_on_terminal(streams, TERM=term))
    assert text.startswith("DIVERGED")
    assert "\x1b" not in text
    assert not PROGRESS_BAR.search(text)


def test_redirected_report_is_plain_with_progress_bar():
    terminal_output, redirected = compare_on_terminal(["stderr"])
    assert PROGRESS_BAR.search(terminal_output)
    assert redirected.startswith("DIVERGED")
    assert "\x1b" not in redirected


def test_no_color_is_obeyed():
    terminal_output, _ = compare_on_terminal(["stdout", "stderr"], NO_COLOR="1")
    assert "DIVERGED" in terminal_output
    assert not COLOR.search(terminal_output)


def test_json_on_terminal_has_no_color():
    terminal_output, _ = compare_on_terminal(["stdout"], "--json", "-")
    assert parse_json(terminal_output)["verdict"] == "diverged"
