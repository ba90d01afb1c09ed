"""Every test runs sealed off from the real home, its Claude Code and the inherited environment."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.forge import forge  # noqa: F401
from tests.support.lab import SYSTEM_ENV, Lab, let_files_age

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def sealed(tmp_path_factory, monkeypatch):
    """An environment built from nothing, whose home must still be empty afterwards."""
    home = tmp_path_factory.mktemp("nobody")
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in {**SYSTEM_ENV, "HOME": home, "USERPROFILE": home, "PATH": home}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(home)
    yield
    assert not list(home.iterdir()), "something used the process's home or directory, not the one it was given"


@pytest.fixture(autouse=True)
def unflushed(monkeypatch):
    """No test cuts the power, so none need wait for the disk. One checks that the flushes are asked for."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def lab(tmp_path_factory):
    """Two laptops, `a` and `b`, and an empty remote."""
    return Lab(tmp_path_factory.mktemp("lab").resolve())


@pytest.fixture
def unpacked(monkeypatch):
    """For a test that names a loose object's file. Ids that happen to start alike would have it packed."""
    monkeypatch.setattr("memsync.store.consolidate._CROWDED", 1000)


@pytest.fixture(params=["new files", "old files"])
def any_age(request, monkeypatch):
    """Run a test twice: the cache vouches only for old files."""
    if request.param == "old files":
        let_files_age(monkeypatch)
