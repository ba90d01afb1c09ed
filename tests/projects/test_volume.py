"""What passes from one container to the next through a config directory on a volume."""

import pytest

import memsync
from memsync.commands import unattended
from tests.round.test_crashes import each_write_point
from tests.support.containers import (
    ORIGIN,
    container,
    destroy,
    host,  # noqa: F401
    mounted,
    own_clone,
    start,
)
from tests.support.faults import Fault, injected
from tests.support.lab import TOKEN, Project, files, kinds, note, put

# ruff: noqa: F811


def test_unsent_notes_pass_to_the_next_container_through_the_volume(lab, host):
    volume = lab.root / "volume"
    with mounted(lab, first := container(lab, "first", volume=volume), host) as inside:
        start(first, inside)
        lab.unplug()
        inside.write("n.md", inside.read("n.md").replace("Two.", "Two, corrected."))
        inside.write("key.md", TOKEN)
        put(first.store / "global/me.md", note("me", "likes-fish\n"))
        unattended.after_turn(first.machine)
        destroy(first)
    with mounted(lab, second := container(lab, "second", volume=volume, remote=False), host) as inside:
        inside.write("early.md", note("early"))
        start(second, inside)
        destroy(second)
    lab.plug_in()
    host.write("n.md", host.read("n.md").replace("One.", "One, improved."))
    lab.settle(lab.a)
    with mounted(lab, third := container(lab, "third", volume=volume), host) as inside:
        assert kinds(start(third, inside)) == ["secret"] and TOKEN not in lab.published()
        assert [path.rpartition("/")[2] for path in files(volume) if path.endswith(".md")] == ["key.md"]
        (inside.memory / "key.md").unlink()
        assert third.sync().complete and not files(volume)
    lab.settle(lab.a)
    assert host.read("n.md").endswith("\nOne, improved.\n\nTwo, corrected.\n") and "early.md" in host.read("MEMORY.md")
    assert "likes-fish" in lab.published()


@pytest.mark.parametrize("step", ["saving", "taking"])
def test_a_kill_neither_loses_nor_doubles_an_unsent_line(tmp_path, step):
    for lab, fault in each_write_point(tmp_path, stride=19 if step == "taking" else 5):
        host = lab.a.project("code/app", {"n.md": "One.\n"}, ORIGIN)
        lab.a.migrate(remote=lab.remote)
        first, second, third = (container(lab, name, volume=lab.root / "volume") for name in "123")
        start(first, inside := own_clone(lab, first))
        lab.unplug()
        inside.append("n.md", "Two.\n")
        first.sync()
        inside.append("n.md", "Three.\n")
        with injected(fault if step == "saving" else Fault()):
            first.sync()
        lab.plug_in()
        with injected(fault if step == "taking" else Fault()):
            second.migrate(ephemeral=True)
        for lock in lab.remote.rglob("*.lock"):  # It would age out.
            lock.unlink()
        assert third.migrate(ephemeral=True).complete
        destroy(first)
        lab.a.sync()
        assert host.read("n.md") in ["One.\nTwo.\nThree.\n", *["One.\nTwo.\n"] * (step == "saving")]


def test_another_remotes_unsent_notes_stay_on_a_shared_volume(lab, host):
    work = container(lab, "work", volume=lab.root / "volume")
    work.env["MEMSYNC_REMOTE"] = str(lab.root / "elsewhere/work.git")
    for folder in ("global", "projects/client"):
        put(work.store / folder / "n.md", "about-the-client\n")
    work.migrate(ephemeral=True)
    assert container(lab, volume=work.claude).migrate(ephemeral=True).complete
    assert "about-the-client" not in lab.published()
    assert sum(b"about-the-client" in data for path, data in files(work.claude).items() if "n.md" in path) == 2


@pytest.mark.parametrize("is_seen", [False, True])
def test_what_a_container_learns_of_a_project_that_was_just_ignored_waits_on_the_volume(lab, host, is_seen):
    volume = lab.root / "volume"
    there = lab.b.project("code/app", origin=ORIGIN)
    lab.join(lab.b)
    memsync.ignore(lab.b.machine, there.path)  # The host has not heard, so its pointer is still there.
    for name in ("first", "second"):
        with mounted(lab, box := container(lab, name, volume=volume), host) as inside:
            inside.write(f"{name}.md", f"learnt-by-the-{name}\n")
            assert (start(box, inside) if is_seen else box.migrate(ephemeral=True)).complete
            destroy(box)
    assert "learnt" not in lab.published()
    memsync.unignore(lab.b.machine, there.path)
    with mounted(lab, box := container(lab, volume=volume), host) as inside:
        assert start(box, inside).complete
    lab.settle(lab.a)
    assert [host.read(f"{name}.md") for name in ("first", "second")] == [
        "learnt-by-the-first\n",
        "learnt-by-the-second\n",
    ]


def test_a_native_folder_on_the_volume_stays_until_its_notes_are_sent(lab, host):
    inside = own_clone(lab, box := container(lab, volume=lab.root / "volume"))
    box.migrate(ephemeral=True)
    put(inside.native / "mine.md", "only-on-the-volume\n")
    lab.unplug()
    for _ in range(2):
        assert kinds(start(box, inside)) == ["offline"] and (inside.native / "mine.md").exists()
    lab.plug_in()
    lab.settle(box)
    assert "only-on-the-volume" in lab.published() and not files(box.claude)


def test_a_stale_native_folder_on_the_volume_undoes_nothing(lab, host):
    volume = lab.root / "volume"
    inside = own_clone(lab, first := container(lab, "first", volume=volume))
    first.migrate(ephemeral=True)
    unattended.before_conversation(first.machine, str(inside.path))
    assert (inside.native / "old.md").exists()
    put(inside.native / "last.md", "never-sent\n")
    destroy(first)
    (host.memory / "old.md").unlink()
    host.write("n.md", host.read("n.md").replace("Two.", "Three."))
    lab.settle(lab.a)
    inside = own_clone(lab, second := container(lab, "second", volume=volume))
    assert start(second, inside).complete
    lab.settle(lab.a)
    assert host.notes() == {"n.md", "o.md", "last.md"} and "Two." not in host.read("n.md")
    assert "old.md" not in host.read("MEMORY.md")


def test_the_hosts_own_native_folders_are_not_sent_from_a_shared_config_directory(lab, host):
    box = container(lab, volume=lab.a.claude)
    Project(box, lab.root / "only/on/the/host").write("n.md", "kept-on-the-host\n")
    assert box.migrate(ephemeral=True).complete and "kept-on-the-host" not in lab.published()
