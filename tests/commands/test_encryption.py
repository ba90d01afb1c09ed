"""`encrypt`, `key`, and the options of `migrate`."""

import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

import memsync
from memsync.store.encrypted.key import Key
from tests.round.test_crashes import each_write_point, no_waiting  # noqa: F401
from tests.round.test_windows import REQUESTS, on_linux
from tests.support.encrypted import encrypted_pair, move_branch, outer_commits, outer_head, readable_objects
from tests.support.faults import injected
from tests.support.lab import FAILED, REPOSITORY, files, git, init_repository, kinds, posix_only, put


def key_of(laptop):
    return memsync.get_key(laptop.machine)


def key_warnings(laptop):
    return [notice.cause for notice in memsync.doctor(laptop.machine).notices if notice.kind == "key"]


@pytest.mark.parametrize("command", ["encrypt", "new key", "migrate"])
def test_a_kill_at_any_write_is_finished_by_the_next_run(tmp_path, command):
    for lab, fault in each_write_point(tmp_path, stride=17):
        if command == "migrate":
            ours, theirs = lab.a.project("code/app", {"n.md": "Fact <1>.\n"}), lab.b.project("code/app")
        else:
            ours, theirs = encrypted_pair(lab) if command == "new key" else lab.pair({"n.md": "Fact <1>.\n"})
        theirs.write("sent.md", "Fact <2>.\n")
        if command != "migrate":
            lab.b.sync()
        with injected(fault):
            if command == "migrate":
                lab.a.migrate(remote=lab.remote, encrypt=True)
            else:
                memsync.encrypt(lab.a.machine, new_key=command == "new key")
        if command == "migrate":
            assert lab.a.migrate(remote=lab.remote, encrypt=True).complete and not readable_objects(lab.remote)
        elif not (lab.a.root / "local/key").exists():  # It died before it had begun.
            assert memsync.encrypt(lab.a.machine).complete
        ours.append("n.md", "Fact <after>.\n")
        assert lab.a.sync().problems == () and not (lab.a.root / "local/key.next").exists()
        assert lab.b.migrate(remote=lab.remote, key=key_of(lab.a)).problems == ()
        assert "<after>" in theirs.read("n.md") and "<after>" not in lab.published()
        assert lab.a.sync().complete and ours.files() == theirs.files()


def test_encrypting_later_keeps_history_and_merges_what_was_sent(lab):
    ours, theirs = lab.pair({"n.md": "Fact <1>.\n"})
    first = lab.a.head()
    theirs.write("sent.md", "Fact <2>.\n")
    lab.b.sync()
    theirs.write("unsent.md", "Fact <3>.\n")
    tag = put(lab.remote / "refs/tags/v1", f"{first}\n")
    report = memsync.encrypt(lab.a.machine)
    assert report.complete and "sent.md" in ours.notes() and "refs/tags/v1" in str(report.notices)
    tag.unlink()
    head = outer_head(lab.remote)
    assert memsync.encrypt(lab.a.machine).complete and outer_head(lab.remote) == head
    assert kinds(lab.b.sync()) == ["no-key"]
    with pytest.raises(memsync.MemsyncError, match="another key"):
        memsync.encrypt(lab.b.machine)
    memsync.set_key(lab.b.machine, key_of(lab.a))
    lab.settle()
    assert "unsent.md" in ours.notes()
    git(lab.b.store, "merge-base", "--is-ancestor", first, "HEAD")
    git(lab.remote, "gc", "-q", "--prune=now")
    assert not readable_objects(lab.remote)


def test_the_old_key_cannot_come_back(lab):
    ours, theirs = encrypted_pair(lab)
    old_key, old_head = key_of(lab.a), outer_head(lab.remote)
    assert memsync.encrypt(lab.a.machine, new_key=True).complete and len(outer_commits(lab.remote)) == 1
    assert kinds(lab.b.sync()) == ["wrong-key"]
    with pytest.raises(memsync.MemsyncError, match="another key"):
        memsync.encrypt(lab.b.machine, repair=True)
    move_branch(lab.remote, old_head)
    lab.a.env["MEMSYNC_KEY"] = old_key
    ours.append("n.md", "Fact <2>.\n")
    assert kinds(lab.a.sync()) == ["forged"] and memsync.encrypt(lab.a.machine, repair=True).complete
    assert kinds(lab.b.sync()) == ["wrong-key"] and "<2>" not in theirs.read("n.md")
    lab.b.env["MEMSYNC_KEY"] = key_of(lab.a)
    assert lab.b.sync().received and key_of(lab.b) == key_of(lab.a) != old_key


@pytest.mark.parametrize("on_disk", ["no key", "an earlier key"])
def test_a_key_that_was_only_in_the_environment_cannot_come_back(lab, on_disk):
    encrypted_pair(lab)
    if on_disk == "no key":
        (lab.a.root / "local/key").unlink()
    else:
        assert memsync.encrypt(lab.b.machine, new_key=True).complete
    lab.a.env["MEMSYNC_KEY"], old_head = key_of(lab.b), outer_head(lab.remote)
    assert memsync.encrypt(lab.a.machine, new_key=True).complete
    new_key = key_of(lab.a)
    move_branch(lab.remote, old_head)
    assert kinds(lab.a.sync()) == ["forged"] and key_of(lab.a) == new_key


def test_a_device_starts_again_when_every_key_is_lost(lab):
    ours, theirs = encrypted_pair(lab)
    (lab.a.root / "local/key").unlink()
    ours.append("n.md", "Fact <2>.\n")
    assert memsync.encrypt(lab.a.machine, repair=True, new_key=True).complete
    memsync.set_key(lab.b.machine, key_of(lab.a))
    assert lab.b.sync().complete and "<2>" in theirs.read("n.md")


def test_a_wrong_or_malformed_key_never_replaces_the_right_one(lab):
    ours, _ = encrypted_pair(lab)
    key, wrong = key_of(lab.a), Key.generate().secret
    cases = {wrong: "another key", key[:-1]: "cut short", "": "holds no key", f"{key}\n{wrong}": "more than one"}
    for text, cause in cases.items():
        with pytest.raises(memsync.MemsyncError, match=cause) as refusal:
            memsync.set_key(lab.a.machine, text)
        assert key[16:40] not in str(refusal.value) and key_of(lab.a) == key
    assert "wrong-key" in kinds(lab.laptop("c").migrate(remote=lab.remote, key=wrong))
    lab.unplug()
    assert memsync.set_key(lab.a.machine, wrong).notices
    assert list(files(lab.a.root / "local/old-keys").values()) == [f"{key}\n".encode()]
    lab.plug_in()
    put(lab.a.root / "local/key", "torn")
    ours.append("n.md", "Fact <2>.\n")
    report = lab.a.sync()
    assert kinds(report) == ["bad-key"] and report.committed
    memsync.set_key(lab.a.machine, key)
    assert lab.a.sync().sent


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_is_read_as_people_save_it(encoding):
    key = Key.generate()
    saved = f"# created: today\r\n# public key: age1abc\r\n {key.secret.lower()} \r\n".encode(encoding)
    assert Key.parse(saved.decode(errors="replace"), "file").id == key.id


def test_the_command_line(lab):
    lab.a.project("code/app", {"n.md": "Fact <1>.\n"})
    said = lab.a.run("migrate", "--remote", lab.remote, "--encrypt")
    key = lab.a.run("key")
    assert "keep a copy" in said and key == f"{key_of(lab.a)}\n"
    said += lab.b.run("migrate", "--remote", lab.remote, "--key", key.strip(), code=FAILED)
    said += lab.b.run("migrate", "--remote", lab.remote, "--key", "-", stdin=key)
    assert "--yes" in lab.a.run("encrypt", "--new-key", code=FAILED) and key.strip() not in said
    holders = [path for path, data in files(lab.b.home).items() if key.strip().encode() in data]
    assert holders == [".memsync/local/key"]
    assert os.name != "posix" or (lab.b.root / "local/key").stat().st_mode & 0o777 == 0o600


@posix_only
def test_a_terminal_is_asked_for_the_key_until_it_is_right(lab):
    import termios

    lab.a.project("code/app", {"n.md": "Fact <1>.\n"})
    lab.a.migrate(remote=lab.remote, encrypt=True)
    project, shown = lab.b.project("code/app"), b""
    ours, theirs = os.openpty()
    os.write(ours, b"y\n")
    terminal = {"stdin": theirs, "stdout": theirs, "start_new_session": True}
    with lab.b.start("migrate", "--remote", lab.remote, **terminal) as process:
        for asked, answer in enumerate(["half a key", Key.generate().secret, key_of(lab.a)], 1):
            while shown.count(b"(not shown)") < asked:
                shown += os.read(ours, 4096)
            while termios.tcgetattr(theirs)[3] & termios.ECHO:  # Turning it off drops what was typed.
                time.sleep(0.01)
            os.write(ours, f"{answer}\n".encode())
        assert process.wait(60) == 0
    os.close(ours)
    os.close(theirs)
    assert shown.count(b"That did not work") == 2
    assert project.read("n.md") == "Fact <1>.\n"


def test_doctor_asks_for_a_copy_while_one_device_has_the_key(lab):
    lab.a.migrate(remote=lab.remote, encrypt=True)
    assert key_warnings(lab.a) == ["no other device is known to have the key"]
    lab.b.env["MEMSYNC_KEY"] = key_of(lab.a)
    lab.b.project("code/app", {"n.md": "Fact <1>.\n"})
    lab.join(lab.b)
    lab.a.sync()
    assert key_warnings(lab.a) == key_warnings(lab.b) == []


def test_a_plain_remote_is_not_encrypted_or_joined_by_mistake(lab):
    lab.pair({"n.md": "Fact <1>.\n"})
    head, newcomer = outer_head(lab.remote), lab.laptop("c")
    for options in ({"encrypt": True}, {"key": Key.generate().secret}):
        with pytest.raises(memsync.MemsyncError, match="Nothing was changed"):
            newcomer.migrate(remote=lab.remote, **options)
    assert outer_head(lab.remote) == head and not (newcomer.root / "config.toml").exists()
    lab.unplug()
    with pytest.raises(memsync.MemsyncError, match="no git repository"):
        memsync.set_key(lab.a.machine, Key.generate().secret)
    lab.plug_in()
    lab.settle()


def test_a_dry_run_makes_no_key(lab):
    lab.a.project("code/app", {"n.md": "Fact <1>.\n"})
    assert lab.a.migrate(remote=lab.remote, encrypt=True, dry_run=True).sent
    assert not lab.a.root.exists() and lab.published() == ""


def test_each_store_has_its_own_key_or_none(lab):
    other = init_repository(lab.root / "other.git", bare=True)
    lab.a.project("code/app", {"n.md": "Fact <1>.\n"})
    lab.a.project("own", {"own.md": "Mine.\n"})
    work = memsync.named_store(lab.a.machine, "work")
    assert memsync.migrate(work, remote=other, only=[lab.a.home / "code"], encrypt=True).sent
    lab.join(lab.a)
    lab.a.env["MEMSYNC_KEY"] = memsync.get_key(work)
    assert lab.a.sync().complete and "Mine." in lab.published() and not readable_objects(other)
    assert memsync.migrate(memsync.named_store(lab.b.machine, "work"), remote=other, key=memsync.get_key(work)).received


def test_without_pyrage_it_says_how_to_get_it(lab, monkeypatch):
    ours, _ = encrypted_pair(lab)
    monkeypatch.setitem(sys.modules, "pyrage", None)
    ours.append("n.md", "Fact <2>.\n")
    report = lab.a.sync()
    assert report.committed and "[encrypt]" in report.problems[0].remedy and not readable_objects(lab.remote)
    with pytest.raises(memsync.MemsyncError, match="pyrage"):
        lab.laptop("c").migrate(remote=lab.remote, encrypt=True)


def test_a_plain_round_imports_none_of_it(lab):
    lab.join(lab.a)
    lab.a.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = lab.a.run("sync")
    assert "memsync.round.steps" in imported and "encrypted" not in imported and "pyrage" not in imported


@posix_only
@pytest.mark.parametrize("has_wheel", [True, False])
def test_the_installer_adds_the_extra_where_it_can(lab, has_wheel):
    """The environment is a stand-in here, so that no package is fetched."""
    venv, refusal = lab.a.home / ".local/share/memsync/venv/bin", 'case "$*" in *encrypt?) exit 1 ;; esac'
    put(venv / "python", f'#!/bin/sh\necho "$*" >>"$0.calls"\n{"" if has_wheel else refusal}\n').chmod(0o755)
    put(venv / "memsync", '#!/bin/sh\nprintf "<%s>" "$@"; cat\n').chmod(0o755)
    env = {**lab.a.env, "PATH": "/usr/bin:/bin", "PYTHON": str(venv / "python")}
    command = [REPOSITORY / "install/install.sh", "--encrypt", "--key", "-"]
    said = subprocess.run(command, env=env, input="the key", capture_output=True, text=True, check=True).stdout
    assert "<migrate><--encrypt><--key><->the key" in said and ("no build of pyrage" in said) != has_wheel
    assert (venv / "python.calls").read_text().endswith("[encrypt]\n") == has_wheel


@pytest.mark.skipif(not REQUESTS, reason="needs a Linux device beside a Windows one: tests/wine.sh")
def test_between_a_windows_device_and_a_linux_device(lab):
    shared = f"{REQUESTS}/{uuid.uuid4().hex}"  # Wine shows Linux's disk as Z:.
    remote, home = init_repository(Path(f"Z:{shared}/remote.git"), bare=True), f"{shared}/home"
    ours = lab.a.project("code/app", {"n.md": "Fact <1>.\r\n"})
    assert lab.a.migrate(remote=remote, encrypt=True).complete
    put(Path(f"Z:{home}/key.txt"), f"{key_of(lab.a)}\r\n".encode("utf-16"))
    on_linux(home, "-m", "memsync", "migrate", "--remote", f"{shared}/remote.git", "--key", "key.txt")
    on_linux(home, "-c", "open('.memsync/store/projects/code+app/n.md', 'ab').write(b'Fact <2>.\\r\\n')")
    on_linux(home, "-m", "memsync", "encrypt", "--new-key", "--yes")
    memsync.set_key(lab.a.machine, on_linux(home, "-m", "memsync", "key"))
    assert lab.a.sync().complete and ours.read("n.md") == "Fact <1>.\r\nFact <2>.\r\n"
    assert not readable_objects(remote)


@pytest.mark.parametrize(("new_key", "command"), [(False, "`memsync encrypt`"), (True, "`memsync encrypt --new-key`")])
def test_an_encrypt_that_cannot_reach_the_remote_asks_to_be_run_again(lab, new_key, command):
    lab.a.migrate(remote=lab.remote, encrypt=new_key)
    lab.unplug()
    with pytest.raises(memsync.MemsyncError) as raised:
        memsync.encrypt(lab.a.machine, new_key=new_key)
    remedy = raised.value.problem.remedy
    assert command in remedy and "memsync sync" not in remedy and ("old key" if new_key else "unencrypted") in remedy
