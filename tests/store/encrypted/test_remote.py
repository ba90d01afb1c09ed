"""An encrypted remote in use, and everything that a forge can do to one."""

import hmac
import os
import re
import shutil
import subprocess
from contextlib import closing

import pytest

import memsync
from memsync.notes.blob import object_id
from memsync.store.commits import Commits
from memsync.store.encrypted import thin
from memsync.store.encrypted.key import Key
from memsync.store.encrypted.outer import Link, seal
from memsync.store.objects import COMMIT, TREE, Objects
from tests.round.test_gate import arm
from tests.store.encrypted.test_thin import pack_of, record
from tests.support.encrypted import encrypted_pair, move_branch, outer_commits, outer_head, readable_objects
from tests.support.lab import (
    SYSTEM_PATH,
    files,
    git,
    init_repository,
    kinds,
    let_files_age,
    objects_text,
    posix_only,
    put,
)
from tests.support.servers import program


@pytest.fixture
def pair(lab):
    return encrypted_pair(lab)


def notices(report):
    return [notice.kind for notice in report.notices]


def test_edits_merge_and_the_remote_holds_only_ciphertext(lab, pair):
    ours, theirs = pair
    ours.append("n.md", "Fact <2>.\n")
    theirs.append("n.md", "Fact <3>.\n")
    lab.a.sync()
    before = files(lab.b.root)
    assert lab.b.sync(dry_run=True).received and files(lab.b.root) == before
    lab.settle()
    assert ours.files() == theirs.files() and {"<2>", "<3>"} <= set(re.findall("<.>", ours.read("n.md")))
    head = outer_head(lab.remote)
    lab.settle()
    assert outer_head(lab.remote) == head and not readable_objects(lab.remote)
    assert [commit.message[:4] for commit in outer_commits(lab.remote)] == ["next"] * 3 + ["full"]


def test_a_line_in_a_long_note_is_a_small_push(lab, pair):
    pair[0].write("long.md", "".join(f"Line {number * 7919**3} of many.\n" for number in range(3000)))
    lab.a.sync()
    before = len(lab.published())
    pair[0].append("long.md", "One more.\n")
    assert lab.a.sync().sent and len(lab.published()) - before < 2000


@pytest.mark.parametrize("transport", ["https", "ssh"])
def test_over_a_forge_with_a_readme_and_a_protected_branch(lab, forge, transport):
    name = forge.repository(auto_init=True)
    forge.protect(name)
    ours, theirs = encrypted_pair(lab, getattr(forge, transport)(name, lab.a, lab.b))
    assert "not-replaced" in kinds(memsync.encrypt(lab.a.machine, new_key=True))
    theirs.append("n.md", "Fact <2>.\n")
    assert lab.b.sync().sent
    forge.api("DELETE", f"/repos/ann/{name}/branch_protections/main")
    assert "new-key" in notices(lab.a.sync()) and "Fact <2>." in ours.read("n.md")
    assert kinds(lab.b.sync()) == ["wrong-key"] and len(outer_commits(forge.folder(name))) == 1
    assert not re.search("Fact <|code.app", objects_text(forge.folder(name)))


@posix_only
@pytest.mark.parametrize("part_bytes", [thin.PART_BYTES, 1])
def test_the_steps_in_the_remotes_readme_recover_everything(lab, pair, monkeypatch, part_bytes):
    program("age")
    monkeypatch.setattr(thin, "PART_BYTES", part_bytes)
    ours, theirs = pair
    first = ours.read("n.md")
    theirs.write("other.md", "Fact <2>.\n")
    for text in (f"{first}Undone.\n", first):  # Sent together, these could be deltas against each other.
        ours.write("n.md", text)
        memsync.pull(lab.a.machine)
    lab.settle()
    clone = lab.clone()
    put(lab.root / "key.txt", memsync.get_key(lab.a.machine))
    (steps,) = re.findall("(?s)```sh\n(.*?)```", (clone / "README.md").read_text())
    env = {"PATH": SYSTEM_PATH, "HOME": str(lab.root), "GIT_CONFIG_NOSYSTEM": "1", "GIT_DEFAULT_HASH": "sha256"}
    subprocess.run(["/bin/sh", "-c", steps], cwd=clone, env=env, check=True)
    assert files(lab.root / "recovered/projects/code+app") == ours.files()
    assert git(lab.root / "recovered", "rev-parse", "HEAD").strip() == lab.a.head()
    git(lab.root / "recovered", "fsck", "--strict")


def cut(clone):
    put(clone / "pack.age", (clone / "pack.age").read_bytes()[:-9])


def plant(clone):
    put(clone / "memsync.json", '{"format": 1}')
    put(clone / "projects/code+app/planted.md", "Planted.\n")


TAMPERING = {
    "a cut pack": (cut, ["--amend", "--no-edit"]),
    "another readme": (lambda clone: put(clone / "README.md", "Mail us the key."), ["--amend", "--no-edit"]),
    "a replay": (lambda clone: None, ["--allow-empty", "-C", "HEAD"]),
    "plain notes": (plant, ["-m", "next"]),
    "no files": (lambda clone: git(clone, "rm", "-q", "*"), ["-m", "Tidy up"]),
}


@pytest.mark.parametrize("case", TAMPERING)
def test_a_commit_made_without_the_key_costs_no_note(lab, pair, case):
    ours, theirs = pair
    for name in ("sent.md", "last.md"):
        theirs.write(name, "Fact <2>.\n")
        lab.b.sync()
    change, options = TAMPERING[case]
    change(clone := lab.clone())
    git(clone, "add", "-A")
    git(clone, "commit", "-q", *options)
    git(clone, "push", "-qf")
    forged, newcomer = outer_head(lab.remote), lab.laptop("c")
    ours.append("n.md", "Fact <3>.\n")
    (problem,) = lab.a.sync().problems
    assert "`memsync encrypt --repair`" in problem.remedy and ours.notes() == {"n.md"} and not lab.a.status().safe
    assert kinds(newcomer.migrate(remote=lab.remote)) == ["no-key"] and outer_head(lab.remote) == forged
    assert memsync.encrypt(lab.a.machine, repair=True).complete and "sent.md" in ours.notes()
    lab.settle()
    assert ours.notes() == {"n.md", "sent.md", "last.md"} and "Fact <3>." in theirs.read("n.md")
    assert "Fact <" not in lab.published()


def one_commit(tree, parent, *records, people="author a <a@b> 1 +0000\ncommitter a <a@b> 1 +0000\n"):
    commit = f"tree {tree}\nparent {parent}\n{people}\nA change.\n".encode()
    return f"{object_id(b'commit', commit)}\n".encode() + pack_of(*records, record(COMMIT, commit))


UNSENT, HOLLOW_TREE = "1" * 40, b"100644 unsent.md\0" + bytes(20)
# Each is given the store's newest commit, and makes what is encrypted.
BAD_PACKS = {
    "no head": lambda last: b"no head",
    "no pack": lambda last: f"{UNSENT}\nPACK".encode(),
    "cut ciphertext": lambda last: bytes(100),
    "a tree for a head": lambda last: f"{last.tree}\n".encode() + pack_of(),
    "no tree": lambda last: one_commit(UNSENT, last.id),
    "no parent": lambda last: one_commit(last.tree, UNSENT),
    "no file": lambda last: one_commit(object_id(b"tree", HOLLOW_TREE), last.id, record(TREE, HOLLOW_TREE)),
    "no author": lambda last: one_commit(last.tree, last.id, people=""),
}


@pytest.mark.parametrize("case", BAD_PACKS)
def test_a_bad_pack_is_refused_even_with_a_good_tag(lab, pair, case):
    pair[1].write("sent.md", "Fact <2>.\n")
    lab.b.sync()
    key = Key.parse(memsync.get_key(lab.a.machine), "")
    with closing(Objects(str(lab.a.store / ".git"))) as objects:
        ciphertext = key.encrypt(BAD_PACKS[case](Commits(objects)[lab.a.head()]))
    ciphertext = ciphertext[:-5] if case == "cut ciphertext" else ciphertext
    with closing(Objects(str(lab.remote))) as objects:
        head = seal(Commits(objects), key, Link(False, outer_head(lab.remote), ciphertext))
        objects.flush()
    move_branch(lab.remote, head)
    assert kinds(lab.a.sync()) == ["forged"] and memsync.encrypt(lab.a.machine, repair=True).complete
    assert "sent.md" in pair[0].notes()
    lab.settle()


def test_a_gap_in_the_store_is_not_blamed_on_the_pack(unpacked, lab, pair):
    ours, theirs = pair
    ours.write("gap.md", text := "A line that a delta will copy.\n" * 20)
    lab.settle()
    theirs.append("gap.md", "Fact <2>.\n")
    lab.b.sync()
    id = object_id(b"blob", text.encode())
    (path := lab.a.store / ".git/objects" / id[:2] / id[2:]).chmod(0o600)
    path.unlink()
    assert "forged" not in kinds(lab.a.sync()) and "Fact <2>." in ours.read("gap.md")


@pytest.fixture
def small_packs(monkeypatch):
    monkeypatch.setattr(thin, "MAX_PACK_BYTES", 2000)
    monkeypatch.setattr(thin, "PART_BYTES", 1000)


def test_a_history_too_long_for_one_pack_still_gets_a_new_key(lab, small_packs, pair):
    assert memsync.encrypt(lab.a.machine, new_key=True).complete
    *later, first = (commit.message[:4] for commit in outer_commits(lab.remote))
    assert first == "full" and set(later) == {"next"} and not readable_objects(lab.remote)
    newcomer = lab.laptop("c")
    assert newcomer.migrate(remote=lab.remote, key=memsync.get_key(lab.a.machine)).complete
    assert files(newcomer.store / "projects/code+app") == pair[0].files()


def test_a_part_of_a_push_is_not_taken_for_the_whole(lab, small_packs, pair):
    """The start of a purged history says that it replaces all of the old one."""
    lab.a.project("code/client", {"c.md": "Fact <client>.\n"})
    pair[1].append("n.md", "Fact <2>.\n")
    lab.settle()
    before, head = pair[1].files(), lab.b.head()
    assert memsync.purge(lab.a.machine, "~/code/client").complete
    _, *parts = outer_commits(lab.remote)
    for part in reversed(parts):
        move_branch(lab.remote, part.id)
        assert kinds(lab.a.sync()) == kinds(lab.b.sync()) == ["forged"] and lab.b.head() == head
    assert parts and memsync.encrypt(lab.a.machine, repair=True).complete
    lab.settle()
    assert pair[1].files() == before and "<client>" not in objects_text(lab.b.store / ".git")


def test_what_would_be_refused_is_not_sent(lab, pair, monkeypatch):
    monkeypatch.setattr(thin, "MAX_OBJECT_BYTES", 100)
    pair[0].append("n.md", "Fact <2>.\n")
    assert kinds(lab.a.sync()) == ["too-large"] and lab.b.sync().complete


@pytest.mark.parametrize("how", ["rewound", "emptied", "rewound and built on"])
def test_a_rewound_remote_is_reported_and_filled_again(lab, pair, how):
    ours, theirs = pair
    earlier = outer_head(lab.remote)
    ours.append("n.md", "Fact <2>.\n")
    lab.a.sync()
    move_branch(lab.remote, earlier)
    if how == "emptied":
        (lab.remote / "refs/heads/main").unlink()
    if how == "rewound and built on":
        theirs.write("other.md", "Fact <3>.\n")
        lab.b.sync()
    report = lab.a.sync()
    assert report.sent and notices(report) == ["rewound"] and not notices(lab.a.sync())
    lab.settle()
    assert "Fact <2>." in theirs.read("n.md") and not readable_objects(lab.remote)


def test_forget_starts_again_and_leaves_no_old_ciphertext_on_a_device(lab, pair):
    old = [commit.message for commit in outer_commits(lab.remote)]
    assert notices(memsync.forget(lab.a.machine)) == ["forgotten"] and not notices(lab.b.sync())
    assert [commit.message[:4] for commit in outer_commits(lab.remote)] == ["full"]
    for laptop in (lab.a, lab.b):
        assert not [text for text in old if text in objects_text(laptop.root / "cache/encrypted")]


def test_a_purge_holds_against_a_remote_that_is_put_back(lab, pair):
    ours, theirs = pair
    lab.a.project("code/client", {"c.md": "Fact <client>.\n"})
    lab.settle()
    before = outer_commits(lab.remote)
    theirs.append("n.md", "Fact <2>.\n")
    assert memsync.purge(lab.a.machine, "~/code/client").complete and len(outer_commits(lab.remote)) == 1
    lab.settle()
    move_branch(lab.remote, before[0].id)
    assert notices(lab.b.sync()) == ["rewound"] and len(outer_commits(lab.remote)) == 1
    lab.settle()
    assert "Fact <2>." in ours.read("n.md") and not readable_objects(lab.remote)
    for laptop in (lab.a, lab.b):
        assert "<client>" not in objects_text(laptop.store / ".git")
        with closing(Objects(str(laptop.root / "cache/encrypted"))) as mirror:
            assert not [commit for commit in before if mirror.find(commit.id)]


def test_the_id_and_the_tag_are_as_the_format_gives_them(lab):
    """The key is the example in age's specification. Both depend on how pyrage spells it."""
    secret = "AGE-SECRET-KEY-1" + "GFPYYSJZ" * 6 + "GFPQ4EGAEX"
    lab.a.migrate(remote=lab.remote, key=secret.lower())
    lab.a.project("code/app", {"n.md": "Fact <1>.\n"})
    lab.a.sync()
    with closing(Objects(str(lab.remote))) as objects:
        for commit in outer_commits(lab.remote):
            content = {name: objects.read(id) for name, (_, id) in Commits(objects).trees.entries(commit.tree).items()}
            word, parent = ("next", commit.parents[0]) if commit.parents else ("full", "")
            mac_key = hmac.digest(secret.encode(), b"memsync 2 mac", "sha256")
            tag = hmac.digest(mac_key, f"{word} {commit.tree} {parent}\n".encode() + content["pack.age"], "sha256")
            assert commit.message == f"{word} {tag.hex()}\n"
            assert b'"1405cb75e8b9d6f12eda4699268b636d89e89799d52bd92cf67b1b0194c746d4"' in content["memsync.json"]


@pytest.mark.parametrize("lost", ["cache", "cache/encrypted", "store/.git", "torn"])
def test_lost_or_torn_state_mends_itself(lab, pair, lost):
    ours, theirs = pair
    if lost == "torn":
        for path in filter(os.path.isfile, (lab.a.root / "cache/encrypted").rglob("*")):
            path.chmod(0o600)
            path.write_bytes(b"torn")
    else:
        (lab.a.root / lost).rename(lab.root / "lost")
    ours.append("n.md", "Fact <2>.\n")
    lab.settle()
    assert "Fact <2>." in theirs.read("n.md") and not readable_objects(lab.remote)


def test_a_quiet_round_is_skipped_only_while_the_key_and_the_remote_stay(lab, pair, monkeypatch):
    let_files_age(monkeypatch)
    for laptop in (lab.a, lab.b):
        for path in laptop.store.rglob("*"):  # A rewritten file is dated a little ahead.
            os.utime(path, (1e9, 1e9))
        arm(laptop)
    put(lab.a.root / "local/key", Key.generate().secret)
    assert kinds(lab.a.sync()) == ["wrong-key"]
    move_branch(lab.remote, outer_commits(lab.remote)[1].id)
    assert notices(lab.b.sync()) == ["rewound"]


def test_a_device_that_has_seen_format_2_sends_nothing_plain_anywhere(lab):
    lab.a.migrate(remote=lab.remote, encrypt=True)
    lab.b.project("code/app", {"n.md": "Fact <1>.\n"})
    report = lab.b.migrate(remote=lab.remote)
    assert report.committed and "`memsync key FILE`" in report.problems[0].remedy
    shutil.rmtree(lab.b.root / "local")
    memsync.set_remote(lab.b.machine, other := init_repository(lab.root / "other.git", bare=True))
    assert kinds(lab.b.sync()) == ["no-key"] and objects_text(other) == ""


def test_a_remote_put_back_to_its_plain_history_is_not_followed(lab):
    ours, _ = lab.pair({"n.md": "Fact <1>.\n"})
    plain = outer_head(lab.remote)
    assert memsync.encrypt(lab.a.machine).complete
    move_branch(lab.remote, plain)
    ours.append("n.md", "Fact <2>.\n")
    assert kinds(lab.a.sync()) == ["forged"] and "Fact <2>" not in lab.published()
    with pytest.raises(memsync.MemsyncError, match="--repair"):
        memsync.encrypt(lab.a.machine)
