"""Fixtures for all tests. The helpers are in support/."""

import pytest

pytest.register_assert_rewrite("support")


def pytest_sessionstart():
    from support import CLI

    if not CLI.exists():
        pytest.exit(f"{CLI} is missing: run `make`, or set NNPARITY_BUILD", returncode=2)


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    """Each test starts in an empty directory, so it can use relative file names."""
    monkeypatch.chdir(tmp_path)
