"""A container, as far as memsync can tell one: another home, which sees the host's checkout at another path."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.lab import Laptop, Project, note

ORIGIN = "https://example.com/acme/app"


@pytest.fixture
def host(lab):
    """A project on laptop `a`, in step with the remote."""
    notes = {"n.md": note("n", "One.\n\nTwo.\n", "known-on-the-host"), "old.md": note("old"), "o.md": note("o")}
    project = lab.a.project("code/app", notes, ORIGIN)
    lab.join(lab.a)
    return project


def container(lab, name="box", *, volume=None, remote=True):
    """`volume` is a config directory that outlasts it."""
    box = Laptop(lab.root / name / "home/node", name)
    if volume:
        box.claude, box.env["CLAUDE_CONFIG_DIR"] = volume, str(volume)
    if remote:
        box.env["MEMSYNC_REMOTE"] = str(lab.remote)
    return box


def destroy(box):
    shutil.rmtree(box.home.parents[1], ignore_errors=True)  # Windows keeps read-only packs.


@contextmanager
def mounted(lab, box, project):
    """The host's checkout at `workspaces/app`. It is moved there and back, which needs no privilege."""
    inside = lab.root / "workspaces/app"
    inside.parent.mkdir(exist_ok=True)
    project.path.rename(inside)
    try:
        yield Project(box, inside)
    finally:
        inside.rename(project.path)


def own_clone(lab, box, path="workspaces/app", origin=ORIGIN):
    """A checkout that the host never sees, as in a codespace."""
    shutil.rmtree(lab.root / path, ignore_errors=True)
    return box.project(lab.root / path, origin=origin, used=False)


def start(box, project):
    return box.migrate(ephemeral=True, directory=project.path)
