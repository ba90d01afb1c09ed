"""`migrate --ephemeral`: a machine that shares the host's checkout, and may vanish at any moment."""

import json
import os
from dataclasses import replace

import pytest

import memsync
from memsync.cli import greeting as hook
from memsync.commands import unattended
from tests.support.client import converse, needs_client
from tests.support.containers import (
    ORIGIN,
    container,
    destroy,
    host,  # noqa: F401
    mounted,
    own_clone,
    start,
)
from tests.support.installed import eventually, hooks_only, runnable, stand_in
from tests.support.lab import PARTIAL, UNDER_WINE, Project, files, kinds, note, posix_only, put

# ruff: noqa: F811


def folders(laptop, top="projects"):
    return sorted(path.name for path in (laptop.store / top).iterdir())


def greeting(box, project):
    """The start hook's reply, given time for its round."""
    unattended.before_conversation(box.machine, str(project.path))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hook, "this_machine", lambda: box.machine)
        return hook.greeting(str(project.path), "")


@pytest.mark.parametrize("ephemeral", [True, False])
@pytest.mark.parametrize("offline", [False, True])
def test_notes_from_before_memsync_reach_the_host_whose_checkout_is_not_touched(lab, host, ephemeral, offline):
    box, before = container(lab), files(host.path)
    with mounted(lab, box, host) as inside:
        inside.write("early.md", "Written before memsync came.\n")
        inside.transcript()
        if offline:
            lab.unplug()
            assert kinds(box.migrate(ephemeral=ephemeral)) == ["offline"]
            assert files(inside.path) == before and inside.notes() == {"early.md"}
            lab.plug_in()
        assert box.migrate(ephemeral=ephemeral).complete
        assert {"early.md", "n.md"} <= inside.notes()
    lab.settle(lab.a)
    assert "early.md" in host.notes() and files(host.path) == before and folders(lab.a) == ["code+app"]
    assert len(folders(lab.a, "meta/devices")) == (1 if ephemeral else 2)


def test_a_pointer_to_a_folder_that_the_host_has_not_sent_is_left_alone(lab):
    lab.join(lab.a)
    host = lab.a.project("code/app", {"n.md": note("n")}, ORIGIN)
    memsync.pull(lab.a.machine)
    before = files(host.path)
    for name, ephemeral in (("one", True), ("two", False)):
        with mounted(lab, box := container(lab, name), host) as inside:
            inside.write(f"{name}.md", "A fact.\n")
            inside.transcript()
            assert box.migrate(ephemeral=ephemeral).complete
    lab.settle(lab.a)
    assert host.notes() == {"n.md", "one.md", "two.md"} and files(host.path) == before


def test_rebuilds_leave_nothing_in_the_store(lab, host):
    """Each has another name, and its own clone at another path. Every other one is of a project with no memory."""
    before = files(lab.remote)
    for number in range(6 if UNDER_WINE else 100):
        box, is_known = container(lab, f"box{number}"), number % 2
        inside = own_clone(lab, box, f"box{number}/work/app", ORIGIN if is_known else f"{ORIGIN}-{number}")
        assert start(box, inside).complete
        assert inside.notes() == (host.notes() if is_known else set())
        assert inside.settings.exists() == bool(is_known)
        destroy(box)
    assert files(lab.remote) == before


@pytest.mark.parametrize("origin", [ORIGIN, None])
def test_a_project_first_met_in_a_container_is_the_same_on_the_host(lab, origin):
    lab.join(lab.a)
    host = lab.a.project("code/app", origin=origin, used=False)
    with mounted(lab, box := container(lab), host) as inside:
        assert start(box, inside).complete and not inside.settings.exists()
        inside.write("inside.md", note("inside"))
        inside.transcript(age=0)
        unattended.after_turn(box.machine)
    put(host.native / "outside.md", note("outside"))
    lab.settle(lab.a)
    assert host.notes() == {"inside.md", "outside.md"} and len(folders(lab.a)) == 1


@pytest.mark.parametrize("host_was_offline", [False, True])
def test_a_codespaces_project_is_found_by_its_origin(lab, host_was_offline):
    lab.join(lab.a)
    if host_was_offline:
        host = lab.a.project("code/app", {"outside.md": note("outside")}, ORIGIN)
        lab.a.migrate(offline=True)
    for name in ("one", "two"):
        inside = own_clone(lab, box := container(lab, name), f"{name}/work/app")
        inside.write(f"{name}.md", note(name))
        assert start(box, inside).complete
        destroy(box)
    if not host_was_offline:
        host = lab.a.project("code/app", {"outside.md": note("outside")}, ORIGIN)
    lab.settle(lab.a)
    assert host.notes() == {"one.md", "two.md", "outside.md"} and len(folders(lab.a)) == 1


def test_every_turn_is_sent_at_once_and_there_is_no_schedule(lab, host, monkeypatch):
    inside = own_clone(lab, box := container(lab))
    start(box, inside)
    runnable(box)
    if os.name == "posix":
        stand_in(box, "crontab")
    report = memsync.install(box.machine, garden=True)
    assert report.complete and report.hooks and not report.scheduler and not (box.bin / "crontab.calls").exists()
    assert [check.grade for check in memsync.doctor(box.machine).checks if check.name == "schedule"] == ["ok"]
    monkeypatch.setattr(unattended.time, "sleep", lambda seconds: pytest.fail("it waited") if seconds else None)
    for turn in ("first-turn", "second-turn"):
        inside.write(f"{turn}.md", f"said-in-{turn}\n")
        unattended.after_turn(box.machine)
        assert f"said-in-{turn}" in lab.published()


@pytest.mark.parametrize("fault", ["offline", "no-remote"])
def test_every_conversation_is_warned_until_the_notes_are_safe(lab, host, fault):
    box = container(lab, remote=fault == "offline")
    lab.unplug()
    with mounted(lab, box, host) as inside:
        assert kinds(start(box, inside)) == [fault]
        inside.write("kept.md", "said-while-cut-off\n")
        for _ in range(2):
            reply = greeting(box, inside)
            assert "not yet safe" in reply["systemMessage"]
            assert "not yet safe" in reply["hookSpecificOutput"]["additionalContext"]
        lab.plug_in()
        box.env["MEMSYNC_REMOTE"] = str(lab.remote)
        assert greeting(box, inside) == {} and "said-while-cut-off" in lab.published()


@pytest.mark.parametrize("at_first", ["nothing", "no key"])
def test_an_encrypted_remote_is_opened_by_the_environments_key(lab, host, at_first):
    pytest.importorskip("pyrage")
    assert memsync.encrypt(lab.a.machine).complete
    with mounted(lab, box := container(lab, remote=at_first == "no key"), host) as inside:
        inside.write("early.md", "said-before-the-key\n")
        assert not start(box, inside).complete and "not yet safe" in greeting(box, inside)["systemMessage"]
        box.env |= {"MEMSYNC_REMOTE": str(lab.remote), "MEMSYNC_KEY": memsync.get_key(lab.a.machine)}
        assert greeting(box, inside) == {} and "n.md" in inside.notes()
    lab.settle(lab.a)
    assert "early.md" in host.notes() and "said-before-the-key" not in lab.published()
    before, rebuilt = files(lab.remote), container(lab, "rebuilt")
    rebuilt.env["MEMSYNC_KEY"] = box.env["MEMSYNC_KEY"]
    assert rebuilt.migrate(ephemeral=True).complete and files(lab.remote) == before
    assert len(folders(lab.a, "meta/devices")) == 1


def test_a_key_that_is_not_one_sends_nothing_in_the_clear(lab):
    inside = own_clone(lab, box := container(lab, remote=False))
    start(box, inside)
    inside.write("n.md", "meant-to-be-encrypted\n")
    box.env |= {"MEMSYNC_REMOTE": str(lab.remote), "MEMSYNC_KEY": "cut short"}
    assert "MEMSYNC_KEY" in greeting(box, inside)["systemMessage"] and not lab.published()


def test_a_pointer_to_a_folder_that_a_link_has_vacated_still_works(lab, host):
    other = lab.b.project("code/aaa", {"linked.md": note("linked")})
    lab.join(lab.b)
    memsync.link(lab.b.machine, other.path, "~/code/app")
    before = files(host.path)
    with mounted(lab, box := container(lab), host) as inside:
        assert start(box, inside).complete and {"n.md", "linked.md"} <= inside.notes()
        inside.append("n.md", "Added inside.\n")
        other.write("later.md", note("later"))
        for laptop in (lab.b, box, lab.b):
            assert laptop.sync().complete
        assert "later.md" in inside.notes() and other.read("n.md").count("Added inside.") == 1
    assert files(host.path) == before


@pytest.fixture
def client(lab):
    """A project in the host's named store, whose remote is `lab.remote`."""
    project = lab.a.project("clients/app", {"n.md": note("n")}, ORIGIN)
    memsync.migrate(in_work(lab.a), remote=lab.remote, only=[project.path.parent])
    return project


def in_work(laptop):
    return replace(laptop.machine, memsync_home=laptop.home / ".memsync-work", store="work")


@pytest.mark.parametrize("offline", [False, True])
def test_a_named_store_takes_the_hosts_checkout_at_any_path(lab, client, offline):
    before = files(client.path)
    with mounted(lab, box := container(lab), client) as inside:
        inside.write("early.md", note("early"))
        if offline:
            lab.unplug()
            memsync.migrate(in_work(box), ephemeral=True, directory=inside.path)
            lab.plug_in()
        assert memsync.migrate(in_work(box), ephemeral=True, directory=inside.path).complete
        assert inside.notes() == {"n.md", "early.md"}
    assert memsync.sync(in_work(lab.a)).complete and "early.md" in client.notes() and files(client.path) == before


def test_a_named_store_takes_a_clone_by_its_origin_and_warns_of_any_other(lab, client):
    before, inside = files(lab.remote), own_clone(lab, box := container(lab))
    assert memsync.migrate(in_work(box), ephemeral=True, directory=inside.path).complete
    assert inside.notes() == {"n.md"} and files(lab.remote) == before
    box.root = box.home / ".memsync-work"
    assert "systemMessage" not in greeting(box, inside)
    assert "no store here takes it" in greeting(box, own_clone(lab, box, "other", f"{ORIGIN}2"))["systemMessage"]


def test_a_clone_of_an_ignored_project_sends_nothing(lab, host):
    private = lab.a.project("private/diary", origin=f"{ORIGIN}-private")
    memsync.ignore(lab.a.machine, private.path)
    lab.settle(lab.a)
    inside = own_clone(lab, box := container(lab), origin=f"{ORIGIN}-private")
    inside.write("n.md", "kept-private\n")
    assert start(box, inside).complete and "kept-private" not in lab.published() and not inside.settings.exists()


def test_a_pointer_into_a_store_that_is_not_here_is_told_of(lab, host):
    inside = own_clone(lab, box := container(lab), origin=None)
    put(inside.settings, pointer := json.dumps({"autoMemoryDirectory": "~/.memsync-work/store/projects/app"}))
    start(box, inside)
    assert "~/.memsync-work" in greeting(box, inside)["systemMessage"] and inside.settings.read_text() == pointer


def test_the_hosts_own_folder_is_refused(lab, host):
    box = container(lab)
    lab.a.root.rename(box.root)
    before = files(box.root)
    with pytest.raises(memsync.MemsyncError, match="belongs to another machine"):
        box.migrate(ephemeral=True)
    assert files(box.root) == before


def test_the_variable_does_not_move_a_store_that_lasts(lab, host):
    lab.a.env["MEMSYNC_REMOTE"] = lab.b.env["MEMSYNC_REMOTE"] = str(lab.root / "other.git")
    assert lab.a.migrate().remote == str(lab.remote)
    assert "other.git" in lab.b.run("migrate", code=PARTIAL)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")
def test_root_leaves_the_checkout_to_its_owner(lab, host):
    inside = own_clone(lab, box := container(lab))
    for path in (inside.path, *inside.path.rglob("*")):
        os.chown(path, 1000, 1000)
    assert start(box, inside).complete and inside.settings.exists()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in inside.path.rglob("*")} == {(1000, 1000)}
    assert (inside.native / "n.md").exists()  # From a subdirectory, another user's pointer is not read.


def test_a_checkout_that_cannot_take_a_pointer_still_has_its_notes(lab, host):
    inside = own_clone(lab, box := container(lab))
    put(inside.path / ".claude", "in the way")
    assert not start(box, inside).complete and "n.md" in inside.notes()
    inside.write("new.md", "said-without-a-pointer\n")
    unattended.after_turn(box.machine)
    assert "said-without-a-pointer" in lab.published()


def test_doctor_says_what_to_add_until_it_is_there(lab, host):
    def check():
        return next(check for check in memsync.doctor(lab.a.machine).checks if check.name == "containers")

    assert check().grade == "ok"
    put(host.path / ".devcontainer/Dockerfile", "FROM scratch\n")
    assert check().grade == "warning" and "dev.containers.defaultFeatures" in check().remedy
    settings = {"dev.containers.defaultFeatures": {"https://example.com/devcontainer-feature-memsync.tgz": {}}}
    put(lab.a.home / "Library/Application Support/Code/User/settings.json", json.dumps(settings))
    assert check().grade == "ok"


@posix_only
@needs_client
@pytest.mark.parametrize("checkout", ["shared", "cloned", "new"])
def test_the_first_conversation_has_the_hosts_notes_and_its_own_is_sent_after_the_turn(lab, host, checkout):
    box = container(lab, volume=lab.root / "volume")
    if checkout == "shared":
        inside = Project(box, host.path)
    else:
        inside = own_clone(lab, box, origin=ORIGIN if checkout == "cloned" else None)
    assert start(box, inside).complete
    hooks_only(box)
    settings = json.loads((box.claude / "settings.json").read_text())
    del settings["hooks"]["SessionEnd"]  # A container that is killed has no such event.
    put(box.claude / "settings.json", json.dumps(settings))
    conversation = converse(box, inside.path, {"new.md": note("new", "said-in-the-container\n")})
    assert conversation.saved and ("known-on-the-host" in conversation.loaded) == (checkout != "new")
    assert "not yet safe" not in conversation.loaded
    assert eventually(lambda: "said-in-the-container" in lab.published(), seconds=30)  # Sooner than a laptop's gap.


@posix_only
@needs_client
def test_claude_is_told_that_its_notes_are_not_yet_safe(lab, host):
    inside = Project(box := container(lab, remote=False), host.path)
    start(box, inside)
    hooks_only(box)
    assert "not yet safe" in converse(box, inside.path).loaded
