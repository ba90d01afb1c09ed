"""Mass deletions, secrets, and remotes that are not what they should be."""

import os
import shutil
import subprocess
import time
import unicodedata
from dataclasses import replace

import pytest

import memsync
from memsync.errors import RemoteError
from memsync.store.remote.drive import DriveRemote
from tests.support.lab import GIT, TOKEN, files, git, init_repository, kinds, note, objects_text, posix_only, put

TEN = {f"n{number}.md": note(f"n{number}") for number in range(10)}


def remove(project, count):
    for number in range(count):
        (project.memory / f"n{number}.md").unlink()


WIPES = {
    "most notes": lambda project: remove(project, 6),
    "the folder": lambda project: shutil.rmtree(project.memory),
    "cut to nothing": lambda project: [project.write(name, "") for name in TEN],
}


@pytest.mark.parametrize("wipe", WIPES.values(), ids=WIPES)
def test_a_mass_deletion_is_held_then_restored(lab, wipe):
    ours, theirs = lab.pair({**TEN, "MEMORY.md": "Free text.\n"})
    whole = ours.files()
    wipe(ours)
    assert kinds(lab.a.sync()) == kinds(lab.a.status()) == ["deletions"]
    assert lab.b.sync().received == () and theirs.files() == whole
    assert memsync.restore(lab.a.machine).complete and ours.files() == whole


def test_a_confirmed_deletion_arrives_with_a_way_back(lab):
    ours, theirs = lab.pair(TEN)
    remove(ours, 6)
    assert lab.a.sync(allow_deletes=True).complete
    (notice,) = lab.b.sync().notices
    assert len(theirs.notes()) == 4 and "6 notes" in notice.cause
    memsync.restore(lab.b.machine, theirs.memory, commit=notice.remedy.split()[-1].strip("`."))
    assert theirs.notes() == set(TEN)


def test_half_of_the_notes_or_a_reshuffle_is_no_mass_deletion(lab):
    ours, theirs = lab.pair(TEN)
    (ours.memory / "archive").mkdir()
    for name in TEN:
        (ours.memory / name).rename(ours.memory / "archive" / name)
    lab.settle()
    for number in range(5):
        (ours.memory / f"archive/n{number}.md").unlink()
    lab.settle()
    assert theirs.notes() == {f"archive/n{number}.md" for number in range(5, 10)}


def test_a_new_note_does_not_release_a_wiped_folder(lab):
    ours, theirs = lab.pair({"n0.md": note("n0"), "n1.md": note("n1")})
    remove(ours, 2)
    lab.a.sync()
    ours.write("new.md", note("new"))
    assert kinds(lab.a.sync()) == ["deletions"]
    lab.b.sync()
    assert theirs.notes() == {"n0.md", "n1.md", "new.md"}


def test_a_cloud_stub_is_unreadable_not_deleted(lab):
    ours, theirs = lab.pair(TEN)
    (ours.memory / "n0.md").rename(ours.memory / ".n0.md.icloud")
    assert kinds(lab.a.sync()) == ["held"]
    lab.b.sync()
    assert theirs.notes() == set(TEN)


def test_names_are_committed_in_nfc(lab):
    decomposed = unicodedata.normalize("NFD", "café/été.md")
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.write(decomposed, "<one>\n")
    lab.settle()
    theirs.append("café/été.md", "<two>\n")
    lab.settle(lab.b, lab.a)
    assert ours.read(decomposed) == "<one>\n<two>\n" and len(ours.notes()) == 2


def test_a_secret_is_held_kept_in_step_and_released(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.append("n.md", f"Token: {TOKEN}\n")
    ours.write("d.md", note("d", description=f"uses {TOKEN}"))
    ours.write("fine.md", note("fine"))
    theirs.append("n.md", "<theirs>\n")
    lab.b.sync()
    report = lab.a.sync()
    assert kinds(report) == ["secret", "secret"] and TOKEN not in repr(report) + repr(memsync.diff(lab.a.machine))
    assert TOKEN not in lab.published() + objects_text(lab.a.store / ".git") and "about fine" in lab.published()
    assert TOKEN in ours.read("n.md") and "<theirs>" in ours.read("n.md") and "d.md" not in ours.read("MEMORY.md")
    assert memsync.allow(lab.a.machine, ours.memory / "n.md").complete
    lab.settle()
    (theirs.memory / "n.md").rename(theirs.memory / "moved.md")
    lab.settle(lab.b, lab.a)
    assert TOKEN in ours.read("moved.md")


@pytest.mark.parametrize("path", ["projects/code+app/n.md", "projects/code+app/.env", "notes.txt"])
def test_a_secret_committed_with_git_stays_and_the_rest_goes(lab, path):
    ours, theirs = lab.pair({"n.md": note("n")})
    put(lab.a.store / path, f"{TOKEN}\n")
    ours.write("fine.md", note("fine"))
    git(lab.a.store, "add", "-f", ".")
    git(lab.a.store, "commit", "-qm", "by hand")
    assert [notice.kind for notice in lab.a.sync().notices] == ["squashed"]
    lab.b.sync()
    assert TOKEN not in lab.published() and "fine.md" in theirs.files() and theirs.read("n.md") == note("n")
    assert TOKEN in (lab.a.store / path).read_text() and "by hand" in git(lab.a.store, "log", "--all")


def test_after_a_refused_push_removing_the_cause_is_enough(lab, monkeypatch):
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.append("n.md", "<objectionable>\n")

    def refuse(*_):
        raise RemoteError("refused", "remote", "no")

    with monkeypatch.context() as patch:
        patch.setattr(DriveRemote, "push", refuse)
        assert kinds(lab.a.sync()) == ["refused"]
    ours.write("n.md", note("n", "<fine>\n"))
    lab.settle()
    assert "<objectionable>" not in lab.published() and "<fine>" in theirs.read("n.md")


def test_unattended_rounds_back_off_from_refused_credentials(lab, monkeypatch):
    lab.pair({"n.md": note("n")})
    attempts = []

    def refuse(*_):
        attempts.append(lab.a.skew // 60)
        raise RemoteError("credentials", "remote", "no")

    monkeypatch.setattr(DriveRemote, "push", refuse)
    for minutes in range(0, 200, 15):
        lab.a.skew = minutes * 60
        assert kinds(memsync.sync(replace(lab.a.machine, unattended=True))) == ["credentials"]
    lab.a.sync()
    memsync.sync(replace(lab.a.machine, unattended=True, environ={**lab.a.env, "SSH_AUTH_SOCK": "agent"}))
    assert attempts == [0, 30, 75, 165, 195, 195]


@pytest.mark.parametrize("emptied", [False, True])
def test_a_rewound_or_emptied_remote_gets_its_history_back(lab, emptied):
    ours, theirs = lab.pair({"n.md": note("n")})
    before = lab.a.head()
    ours.write("m.md", note("m"))
    lab.settle()
    if emptied:
        shutil.rmtree(lab.remote)
        init_repository(lab.remote, bare=True)
    else:
        put(lab.remote / "refs/heads/main", f"{before}\n")
    memsync.pull(lab.b.machine)
    assert "m.md" in theirs.files() and not lab.b.status().safe
    assert lab.b.sync().sent and (lab.remote / "refs/heads/main").read_text().strip() == lab.a.head()


def push_by_hand(lab, changes):
    clone = lab.clone()
    for path, content in changes.items():
        put(clone / path, content)
    git(clone, "add", "-f", ".")
    git(clone, "commit", "-qm", "by hand")
    git(clone, "push", "-q", "origin", "HEAD:main")


def test_a_code_repository_is_refused_and_memory_stays_usable(lab):
    push_by_hand(lab, {"README.md": "# app\n", "main.py": "pass\n"})
    app = lab.a.project("code/app", {"n.md": "<private>\n"})
    assert kinds(lab.a.migrate(remote=lab.remote)) == kinds(lab.a.sync()) == ["not-a-store"]
    assert "<private>" not in lab.published() and "n.md" in app.files() and not (lab.a.store / "main.py").exists()


def test_a_newer_format_is_refused(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    push_by_hand(lab, {"memsync.json": '{"format": 4}', "projects/code+app/n.md": "<new format>\n"})
    ours.write("m.md", "<unsent>\n")
    (problem,) = lab.a.sync().problems
    assert "upgrade memsync" in problem.remedy and ours.read("n.md") == note("n") and "<unsent>" not in lab.published()
    put(lab.a.store / "memsync.json", '{"format": 4}')
    with pytest.raises(memsync.MemsyncError, match="upgrade memsync"):
        lab.a.sync()


@posix_only
def test_unsafe_paths_are_never_checked_out_and_never_deleted(lab):
    ours, _ = lab.pair({"n.md": note("n")})

    def write(*arguments, data):
        return subprocess.run(
            [GIT, *arguments], cwd=lab.remote, input=data, capture_output=True, check=True
        ).stdout.strip()

    def tree(path, *entries):
        old = git(lab.remote, "cat-file", "-p", f"main:{path}").splitlines() if path is not None else []
        rows = {
            line.split("\t")[1].encode(): (line.split()[0].lstrip("0").encode(), line.split()[2].encode())
            for line in old
        }
        rows.update({name: (mode, id) for mode, name, id in entries})
        data = b"".join(b"%s %s\0%s" % (m, n, bytes.fromhex(i.decode())) for n, (m, i) in sorted(rows.items()))
        return write("hash-object", "-w", "-t", "tree", "--literally", "--stdin", data=data)

    blob = write("hash-object", "-w", "--stdin", data=b"<planted>")
    inner = tree(None, (b"100644", b"planted.md", blob))
    names = [(b"40000", name, inner) for name in (b"..", b".git", b".GIT", b"git~1")]
    names += [(b"100644", name, blob) for name in (b"../planted.md", b"/planted.md", b"esc\x1b[2J.md")]
    folder = tree("projects/code+app", *names, (b"120000", b"link.md", blob), (b"100644", b"fine.md", blob))
    root = tree(
        "", (b"40000", b"projects", tree("projects", (b"40000", b"code+app", folder), (b"40000", b"..", inner)))
    )
    git(
        lab.remote,
        "update-ref",
        "refs/heads/main",
        git(lab.remote, "commit-tree", "-p", "main", "-m", "x", root.decode()).strip(),
    )
    assert "\x1b" not in lab.a.run("sync", code=3)
    assert ours.notes() == {"n.md", "fine.md"} and not [path for path in files(lab.root) if "planted" in path]
    ours.append("n.md", "<more>\n")
    assert lab.a.sync().complete and "link.md" in git(lab.remote, "ls-tree", "main:projects/code+app")


def test_keys_from_the_remote_choose_no_place_to_write(lab):
    lab.pair({"n.md": note("n")})
    outside, plain = lab.a.project("../outside", used=False), lab.a.project("plain", used=False, checkout=False)
    records = {"x": '{"key": "~/../outside"}', "plain": '{"key": "~/plain"}', "y": '{"key": ["?"]}', "z": "not json"}
    push_by_hand(lab, {f"meta/folders/{name}.json": text for name, text in records.items()})
    lab.settle()
    assert not outside.settings.exists() and not plain.settings.exists()


def test_a_file_too_large_for_a_scan_is_skipped_and_kept(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    push_by_hand(lab, {"projects/code+app/big.bin": bytes(6_000_000)})
    assert kinds(lab.a.sync()) == ["skipped"] and "big.bin" not in ours.files()
    shutil.rmtree(lab.a.root / "local")
    ours.append("n.md", "<more>\n")
    assert lab.a.sync().sent and "big.bin" in git(lab.remote, "ls-tree", "main:projects/code+app")


def test_a_skipped_file_is_not_deleted_when_the_stores_own_state_is_lost(lab):
    lab.pair({"n.md": note("n")})
    clone = lab.clone()
    put(clone / "projects/code+app/big.pdf", bytes(6 << 20))
    for command in ("add .", "commit -m big", "push"):
        git(clone, *command.split())
    assert kinds(lab.b.sync()) == ["skipped"]
    put(lab.b.store / ".git/memsync.json", "")
    lab.b.sync()
    assert "big.pdf" in git(lab.remote, "ls-tree", "-r", "main")


def test_a_note_renamed_as_it_gains_a_secret_stays_on_the_other_devices(lab):
    ours, theirs = lab.pair({"n.md": note("n"), "old.md": note("old", "<kept>\n")})
    (ours.memory / "old.md").rename(ours.memory / "new.md")
    ours.append("new.md", f"{TOKEN}\n")
    assert kinds(lab.a.sync()) == ["secret"] and lab.b.sync().complete
    assert "<kept>" in theirs.read("old.md")


@pytest.mark.parametrize("damaged", ["HEAD", "refs/heads/main", "new objects"])
def test_a_damaged_remote_is_not_taken_for_a_damaged_store(lab, damaged):
    ours, theirs = lab.pair({"n.md": "<base>\n"})
    before = files(lab.remote)
    ours.append("n.md", "<more>\n")
    lab.a.sync()
    for name in files(lab.remote).keys() - before.keys() if damaged == "new objects" else [damaged]:
        (lab.remote / name).chmod(0o644)
        put(lab.remote / name, "")
    lab.b.sync()
    assert not list(lab.b.root.glob("backups/*/damaged-git*")) and "<base>" in theirs.read("n.md")


@pytest.mark.parametrize("rebuilt", ["", "Ask first.\n"])
def test_an_edit_that_lifts_a_hold_does_not_release_the_wiped_index(lab, any_age, rebuilt):
    ours, theirs = lab.pair({"a.md": note("a"), "MEMORY.md": "Never deploy on Friday.\n\n- [a](a.md) — mine\n"})
    shutil.rmtree(ours.memory)
    if rebuilt:
        ours.write("MEMORY.md", rebuilt)
    assert kinds(lab.a.sync()) == ["deletions"]
    theirs.append("a.md", "More.\n")
    lab.b.sync()
    lab.a.sync()
    lab.settle()
    assert all(text in theirs.read("MEMORY.md") for text in ("Friday", "— mine", rebuilt))


def test_an_allowed_secret_does_not_return_when_history_is_lost(lab):
    ours, theirs = lab.pair({"n.md": note("n", "Use npm.\n")})
    ours.append("n.md", f"\n{TOKEN}\n")
    lab.a.sync()
    memsync.allow(lab.a.machine, ours.memory / "n.md")
    lab.settle()
    theirs.write("n.md", note("n", "Use yarn.\n"))
    lab.b.sync()
    shutil.rmtree(lab.a.store / ".git")
    assert lab.a.sync().complete and ours.read("n.md") == note("n", "Use yarn.\n")


def test_a_push_that_arrived_though_it_seemed_refused_is_not_sent_again_as_one(lab, monkeypatch):
    ours, _ = lab.pair({"n.md": note("n")})
    ours.append("n.md", "Use npm.\n")
    push = DriveRemote.push

    def refuse_afterwards(*arguments):
        push(*arguments)
        raise RemoteError("refused", "remote", "no")

    with monkeypatch.context() as patch:
        patch.setattr(DriveRemote, "push", refuse_afterwards)
        lab.a.sync()
    ours.write("n.md", note("n") + "Use pnpm.\n")
    lab.settle()
    assert ours.read("n.md") == note("n") + "Use pnpm.\n"


def test_a_lost_remote_is_remembered_while_offline_and_until_another_is_set(lab):
    lab.pair({"n.md": note("n")})
    lab.remote.rename(lab.root / "kept")
    put(lab.remote / "unrelated.txt", "")
    assert kinds(lab.a.sync()) == ["no-repository"]
    (lab.remote / "unrelated.txt").unlink()
    assert kinds(lab.a.sync()) == ["offline"]
    assert kinds(lab.a.status()) == ["no-repository", "offline"] and not lab.a.status().safe
    memsync.set_remote(lab.a.machine, lab.root / "kept")
    assert kinds(lab.a.status()) == []


def test_a_clean_up_that_deletes_many_notes_is_told_on_both_devices_with_its_remedy(lab):
    ours, theirs = lab.pair({f"n{number}.md": note(f"n{number}", f"<{number}>\n") for number in range(50)})
    for number in range(20):
        (ours.memory / f"n{number}.md").unlink()
    (here,), (there,) = lab.a.sync().notices, lab.b.sync().notices
    assert "20 of its 50 notes" in here.cause and "20 notes" in there.cause
    lab.a.run(*here.remedy.split("`")[1].split()[1:])
    lab.settle()
    assert len(theirs.notes()) == 50


def test_a_note_that_is_not_utf_8_syncs_with_a_notice_and_a_clean_entry(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.write("c.md", data := note("c", description="café rules").encode("cp1252"))
    assert [notice.kind for notice in lab.a.sync().notices] == ["encoding"]
    lab.settle()
    assert theirs.files()["c.md"] == data and "- [c](c.md) — A fact.\n" in theirs.read("MEMORY.md")


def test_a_header_above_the_notes_own_does_not_hide_its_description(lab):
    ours, _ = lab.pair({"n.md": "---\ncreated: 2026-01-01\n---\n" + note("n", description="the walrus")})
    assert ours.read("MEMORY.md") == "- [n](n.md) — the walrus\n"


def test_one_wrong_clock_dates_only_its_own_commit(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    lab.b.skew = 50 * 365 * 86400
    theirs.append("n.md", "<theirs>\n")
    lab.settle()
    ours.append("n.md", "<ours>\n")
    lab.a.sync()
    newest, wrong = memsync.log(lab.a.machine, limit=2)
    assert newest.time < time.time() + 60 < wrong.time


def test_a_lock_from_the_future_is_cleared(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    os.utime(put(lab.a.store / ".git/index.lock", ""), (time.time() + 1e8,) * 2)
    ours.append("n.md", "<more>\n")
    assert lab.a.sync().sent


def test_a_failed_write_names_the_persons_file(lab, monkeypatch):
    app = lab.a.project("code/app", {"n.md": note("n")})
    real = os.replace

    def replace(source, target):
        if target == str(app.settings):
            raise PermissionError(13, "Permission denied", source, None, target)
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    assert [problem.subject for problem in lab.a.migrate().problems] == ["~/code/app/.claude/settings.local.json"]
