"""Files that are too large or too deep to read are named, and hold back no more than they must."""

import os

import pytest

import memsync
from tests.support.lab import put


@pytest.mark.parametrize("name", ["BRAIN.md", "last-backup.txt", ".memsync-brain.json", "global/huge.md"])
def test_a_huge_file_in_the_brain_is_named_and_the_notes_sync(lab, name):
    app = lab.a.project("code/app", {"n.md": "A fact.\n"})
    lab.a.migrate(remote=lab.remote)
    lab.a.run("brain", brain := lab.a.home / "Brain")
    os.truncate(put(brain / name, ""), 6 << 20)
    app.write("new.md", "<new>\n")
    assert name in str(lab.a.sync().problems) and "<new>" in lab.published()
    assert (brain / name).stat().st_size == 6 << 20


@pytest.mark.parametrize("depth", [200, 5000])
def test_deeply_nested_settings_are_named(lab, depth):
    lab.a.migrate()
    config = lab.a.root / "config.toml"
    put(config, f"{config.read_text()}deep = {'[' * depth}{']' * depth}\n")
    with pytest.raises(memsync.MemsyncError, match=r"config\.toml"):
        memsync.set_remote(lab.a.machine, str(lab.remote))
