"""Against a real forge."""

import pytest

from tests.support.lab import note


@pytest.fixture
def pair(lab, forge):
    """A project in step on two laptops, through a repository of the forge."""

    def make(transport="https", **options):
        name = forge.repository(**options)
        url = getattr(forge, transport)(name, lab.a, lab.b)
        ours, theirs = lab.a.project("code/app", {"one.md": note("one")}), lab.b.project("code/app")
        for laptop in (lab.a, lab.b):
            assert laptop.migrate(remote=url).problems == ()
        lab.settle()
        return name, ours, theirs

    return make


@pytest.mark.parametrize("transport", ["https", "ssh"])
def test_notes_cross_the_forge(lab, pair, transport):
    _, ours, theirs = pair(transport, auto_init=True)
    theirs.write("two.md", note("two"))
    lab.settle()
    assert ours.notes() == theirs.notes() == {"one.md", "two.md"}
