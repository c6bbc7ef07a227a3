"""Fixtures for the tests of the Python package."""

import signal

import pytest


@pytest.fixture(autouse=True)
def enable_sigint():
    """A shell's background job inherits SIGINT as ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)
