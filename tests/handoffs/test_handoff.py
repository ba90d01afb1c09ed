"""`handoff` and `pickup`, through a drive."""

import itertools
import json
import os
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

import memsync
from memsync.claude.conversation import Conversation
from memsync.claude.transcripts import Transcript, start_time, transcripts_in
from memsync.cli import greeting
from memsync.cli.environment import use_store
from memsync.commands.unattended import before_conversation
from memsync.errors import RemoteError
from memsync.handoffs import parcels
from memsync.store.remote.drive import DriveRemote
from tests.support.client import CLAUDE, client_env, memory_dir_of, mock_api, needs_client, text_of
from tests.support.encrypted import encrypted_pair, outer_head
from tests.support.faults import Fault, injected
from tests.support.handoffs import add, said, shelf, transcripts
from tests.support.lab import TOKEN, files, git, init_repository, kinds, let_files_age, note, put
from tests.support.servers import Sshd

DAY = 86400


@pytest.fixture
def pair(lab):
    return encrypted_pair(lab)


def handoff(project, **options):
    return memsync.handoff(project.laptop.machine, project.path, **options)


def pickup(project):
    return memsync.pickup(project.laptop.machine, project.path)


def titles(project):
    return [each.title for each in pickup(project).conversations]


def refusal(project, **options):
    with pytest.raises(memsync.MemsyncError) as caught:
        handoff(project, **options)
    return caught.value.problem


def cached(laptop):
    return files(laptop.root / "cache/handoffs")


def test_there_and_back_sends_only_what_is_new(lab, pair):
    ours, theirs = pair
    head, original = outer_head(lab.remote), ours.transcript("Fix the login", os.urandom(20_000).hex(" ", 2))
    sent = handoff(ours)
    assert (sent.id, sent.title) == (original.stem, "Fix the login") and sent.size > 20_000
    assert "login" not in lab.published() and outer_head(lab.remote) == head
    lab.settle()
    assert not cached(lab.b) and not transcripts(theirs) and not titles(ours)
    (there,) = pickup(theirs).conversations
    assert (there.device, there.new) == ("mac", True) and start_time(Transcript(time.time(), there.path)) == 0
    add(there.path, said("and back"))
    before = transcripts(theirs)
    assert pickup(theirs).conversations == (replace(there, new=False),) and transcripts(theirs) == before
    assert handoff(theirs).size < 500 and len(shelf(lab.remote)) == 1
    (back,) = pickup(ours).conversations
    *_, last, title = map(json.loads, Path(back.path).read_text().splitlines())
    assert last == said("and back", sessionId=back.id, cwd=str(ours.path), memsyncArrivedIn=str(ours.path))
    assert title["customTitle"] == "Fix the login (from linux)" and len(transcripts(ours)) == 2


def test_which_conversation_goes_and_which_is_opened(lab, pair):
    ours, theirs = pair
    large = "newest".ljust(600_000)  # As with a pasted image, its `cwd` is far from the file's start.
    old, called, _ = (ours.transcript(text, age=age) for text, age in (("old", 30), ("called", 20), (large, 10)))
    put(old.with_stem("empty"), '{"type":"permission-mode"}\n')
    handoff(ours)
    lab.a.env["CLAUDE_CODE_SESSION_ID"] = called.stem
    handoff(ours), handoff(ours, id=old.stem.upper())
    assert "no conversation ../x" in refusal(ours, id="../x").cause
    arrived = pickup(theirs).conversations
    assert [each.title for each in arrived] == ["newest", "called", "old"]
    assert tuple(sorted(arrived, key=lambda each: os.path.getmtime(each.path))) == arrived


def test_a_project_with_no_note_is_found_at_another_path(lab, pair):
    ours = lab.a.project("code/new", origin="https://example.com/me/new")
    used = lab.b.project("src/other", origin="https://example.com/me/new")
    lab.settle()
    ours.transcript("hello")
    handoff(ours)
    assert titles(used) == ["hello"] and not titles(pair[1])
    (third := lab.laptop("c")).migrate(remote=lab.remote, key=memsync.get_key(lab.a.machine))
    assert titles(third.project("fresh", origin="https://example.com/me/new", used=False)) == ["hello"]


def test_what_is_kept_out_stays_home(lab, pair):
    ours, theirs = pair
    client = lab.a.project("clients/acme", {"n.md": note("n")})
    work = lab.a.project("work/api", {"n.md": note("n")})
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    remote = init_repository(lab.root / "work.git", bare=True)
    memsync.migrate(memsync.named_store(lab.a.machine, "work"), remote=remote, only=[work.path], encrypt=True)
    memsync.refresh_brain(memsync.named_store(lab.a.machine, "work"), brain := lab.a.home / "Brain")
    for directory in (client.path, client.path / "gone", work.path, work.memory, brain):
        add(transcript := ours.transcript(), said("cd", cwd=str(directory)))
        assert "it has been in" in refusal(ours, id=transcript.stem).cause
    add(fork := ours.transcript(), said("picked up in another store", memsyncArrivedIn=str(work.path)))
    assert "it has been in ~/work/api" in refusal(ours, id=fork.stem).cause
    assert "no conversation" in refusal(ours, id=client.transcript().stem).cause
    assert "ignore ~/clients" in refusal(client).cause
    add(work.transcript(), said("cd", cwd=str(work.path / "gone")))
    memsync.handoff(replace(lab.a.machine, memsync_home=None), work.path)
    assert shelf(remote) and not shelf(lab.remote)

    handoff(ours, id=(transcript := ours.transcript()).stem)
    memsync.ignore(lab.b.machine, theirs.path)  # The other laptop has not synced since.
    assert refusal(ours, id=transcript.stem).kind == "kept-out" and shelf(lab.remote)
    assert handoff(ours, withdraw=True).withdrawn == 1 and not shelf(lab.remote)


def test_each_refusal_sends_nothing(lab, pair, monkeypatch):
    ours, _ = pair
    assert "no conversation" in refusal(ours).cause
    ours.transcript(f"use {TOKEN}")
    assert refusal(ours).kind == "secret"
    with monkeypatch.context() as patch:
        patch.setattr(parcels, "LARGEST_PART", 5)
        assert refusal(ours, with_secrets=True).kind == "too-large"
    lab.unplug()
    away = refusal(ours, with_secrets=True)
    assert away.kind == "offline" and "memsync sync" not in away.remedy
    lab.plug_in()
    lab.settle()
    assert not shelf(lab.remote)
    assert handoff(ours, with_secrets=True).title == "use [secret]"
    memsync.encrypt(lab.b.machine, new_key=True)
    assert refusal(ours, with_secrets=True).kind == "wrong-key" and not shelf(lab.remote)


def test_a_plain_remote_is_refused(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    ours.transcript()
    assert "`memsync encrypt`" in refusal(ours).remedy and not shelf(lab.remote)


def test_a_bad_handoff_holds_back_only_itself(lab, pair):
    def commit_of(project, skew=0):
        lab.a.skew = skew
        project.transcript("bad")
        handoff(project)
        commit = (ref := lab.remote / shelf(lab.remote)[0]).read_text().strip()
        ref.unlink()
        lab.a.skew = 0
        return commit

    ours, theirs = pair
    anothers, expired = commit_of(lab.a.project("code/other", {"n.md": note("n")})), commit_of(ours, -8 * DAY)
    tree = git(lab.remote, "rev-parse", f"{expired}^{{tree}}").strip()
    untagged = git(lab.remote, "commit-tree", "-m", "handoff", tree).strip()
    ours.transcript("good", age=0)
    handoff(ours)
    (good,) = shelf(lab.remote)
    for number, bad in enumerate((anothers, expired, tree, untagged)):
        put(lab.remote / f"{good[:-12]}{number:012}", f"{bad}\n")
    report = pickup(theirs)
    assert kinds(report) == ["handoff"] * 4 and [each.title for each in report.conversations] == ["good"]
    assert sum("7 days old" in problem.cause for problem in report.problems) == 1
    assert lab.b.sync().complete and handoff(ours).complete


def test_a_damaged_cache_is_fetched_again(lab, pair):
    ours, theirs = pair
    ours.transcript("hello")
    handoff(ours), pickup(theirs)
    for name in cached(lab.b):
        (path := lab.b.root / "cache/handoffs" / name).chmod(0o600)
        path.write_bytes(b"torn")
    assert titles(theirs) == ["hello"]


def test_the_start_hook_tells_once_and_only_there(lab, pair, monkeypatch):
    ours, theirs = pair
    other = lab.b.project("code/other")
    let_files_age(monkeypatch)

    def is_told(project):
        before_conversation(project.laptop.machine, str(project.path))
        use_store(project.laptop.machine)
        try:
            return "memsync pickup" in greeting.greeting(str(project.path), "").get("systemMessage", "")
        finally:
            use_store(None)

    assert not any(is_told(theirs) for _ in range(4)) and list(lab.b.root.glob("cache/quiet-*"))
    transcript = ours.transcript()
    handoff(ours)
    assert [is_told(each) for each in (theirs, theirs, ours)] == [True, False, False]
    for end in (lambda: pickup(theirs), lambda: handoff(ours, withdraw=True)):
        add(transcript, said("more"))
        handoff(ours)
        assert not is_told(other)
        end()
        assert not is_told(theirs)


@pytest.mark.parametrize("end", ["expiry", "forget", "purge", "new key"])
def test_what_ends_a_handoff_ends_its_caches(lab, pair, end):
    ours, theirs = pair
    ours.transcript()
    handoff(ours), pickup(theirs)
    git(lab.remote, "pack-refs", "--all")
    if end == "expiry":
        lab.a.skew = 8 * DAY
        assert lab.a.sync().complete and shelf(lab.remote)
        ours.append("n.md", "More.\n")
    commands = {"expiry": memsync.sync, "forget": memsync.forget, "purge": lambda m: memsync.purge(m, "~/code/app")}
    report = commands.get(end, lambda m: memsync.encrypt(m, new_key=True))(lab.a.machine)
    assert report.complete and "other-branches" not in [notice.kind for notice in report.notices]
    assert not shelf(lab.remote) and not cached(lab.a) and git(lab.remote, "for-each-ref").count("\n") == 1
    memsync.set_key(lab.b.machine, memsync.get_key(lab.a.machine))
    assert lab.b.sync().complete and not cached(lab.b) and transcripts(ours) and transcripts(theirs)


def test_a_deletion_that_fails_is_said_and_tried_again(lab, pair, monkeypatch):
    ours, theirs = pair
    ours.transcript("before")
    handoff(ours)

    def refuse(*_):
        raise RemoteError("refused", "remote", "it refused the push")

    with monkeypatch.context() as patch:
        patch.setattr(DriveRemote, "change_refs", refuse)
        assert kinds(memsync.forget(lab.a.machine)) == ["handoff"]
    theirs.transcript("after")
    handoff(theirs)
    assert titles(ours) == ["after"] and len(shelf(lab.remote)) == 1 and lab.a.sync().complete


def test_a_handoff_that_is_killed_can_be_repeated(lab, pair, monkeypatch):
    monkeypatch.setattr("memsync.store.refs._WAIT_SECONDS", 0)
    ours, theirs = pair
    transcript = ours.transcript()
    for at in itertools.count(0, 3):
        add(transcript, said(f"turn {at}."))
        with injected(fault := Fault(at)):
            handoff(ours)
        assert handoff(ours).complete and len(shelf(lab.remote)) == 1
        if not fault.struck:
            break
    (arrived,) = pickup(theirs).conversations
    assert at > 10 and all(f"turn {each}." in Path(arrived.path).read_text() for each in range(0, at + 1, 3))


def test_a_pickup_that_is_killed_leaves_a_whole_transcript_or_none(lab, pair):
    ours, theirs = pair
    ours.transcript()
    handoff(ours), pickup(theirs)
    whole = transcripts(theirs)
    for at in itertools.count():
        shutil.rmtree(theirs.native.parent)
        with injected(fault := Fault(at)):
            pickup(theirs)
        assert transcripts(theirs) in ({}, whole)
        assert pickup(theirs).complete and list(files(theirs.native.parent).values()) == list(whole.values())
        if not fault.struck:
            break
    assert at > 2


def test_over_ssh_a_waiting_handoff_costs_a_round_no_session(lab):
    def sessions_of_two_rounds():
        (calls := lab.b.home / ".ssh/calls").write_text("")
        lab.b.sync()
        theirs.append("n.md", "More.\n")
        assert lab.b.sync().sent
        return calls.read_text().count("-pack")

    (folder := lab.root / "sshd").mkdir()
    with Sshd(folder).running() as sshd:
        for laptop in (lab.a, lab.b):
            sshd.client(laptop.home, laptop.bin / "ssh")
        ours, theirs = encrypted_pair(lab, f"forge:{lab.remote}")
        before = sessions_of_two_rounds()
        ours.transcript("hello")
        handoff(ours)
        assert sessions_of_two_rounds() == before and not cached(lab.b) and titles(theirs) == ["hello"]
        assert handoff(theirs, withdraw=True).withdrawn == 1 and not shelf(lab.remote)


def test_through_a_real_forge(lab, forge):
    name = forge.repository()
    ours, theirs = encrypted_pair(lab, forge.https(name, lab.a, lab.b))
    ours.transcript("hello")
    assert handoff(ours).complete
    add(pickup(theirs).conversations[0].path, said("and back"))
    assert handoff(theirs).complete and len(shelf(forge.folder(name))) == 1


@needs_client
def test_the_real_client_goes_on_and_a_fork_hides_nothing(lab, pair):
    def talk(project, prompt, *arguments):
        with mock_api(lambda request: [{"type": "text", "text": "Done."}]) as mock:
            options = {"cwd": project.path, "env": client_env(project.laptop, mock.url), "timeout": 120}
            subprocess.run([CLAUDE, "-p", *arguments], input=prompt.encode(), check=True, **options)
        return [request for request in mock.requests if request.get("tools")][-1]

    ours, theirs = pair
    talk(ours, "first-question")
    handoff(ours), pickup(theirs)
    request = talk(theirs, "second-question", "--continue", "--fork-session")
    assert "first-question" in text_of(request) and memory_dir_of(request) == str(theirs.memory)
    fork = transcripts_in(str(theirs.native.parent))[0]
    with open(fork.path, "rb") as file:
        assert [turn.text for turn in Conversation(file, 0, os.path.getsize(fork.path))] == ["second-question", "Done."]
    assert start_time(fork) == 0 and len(transcripts(theirs)) == 2

    (id,) = transcripts(ours)
    talk(other := lab.a.project("code/other"), "third-question", "--resume", id, "--fork-session")
    memsync.ignore(lab.a.machine, ours.path)
    assert "it has been in ~/code/app" in refusal(other).cause
