"""Against a real forge."""

from dataclasses import replace

import pytest

import memsync
from memsync.store.remote.failures import Fault
from tests.support.forge import USER
from tests.support.lab import kinds, note, objects_text, put


@pytest.fixture
def pair(lab, forge):
    """A project in step on two laptops, through a repository of the forge."""

    def make(transport="https"):
        name = forge.repository()
        url = getattr(forge, transport)(name, lab.a, lab.b)
        ours, theirs = lab.a.project("code/app", {"one.md": note("one")}), lab.b.project("code/app")
        for laptop in (lab.a, lab.b):
            assert laptop.migrate(remote=url).problems == ()
        assert lab.a.sync().problems == () and theirs.notes() == {"one.md"}
        forge.wait_for_first_push(name)
        return name, ours, theirs

    return make


def test_every_device_follows_the_default_branch(lab, forge, pair):
    name, ours, theirs = pair("ssh")
    forge.api("POST", f"/repos/{USER}/{name}/branches", new_branch_name="trunk")
    forge.change(name, default_branch="trunk")
    ours.write("two.md", note("two"))
    report = lab.a.sync()
    assert report.sent and "trunk" in report.notices[0].cause
    assert lab.b.sync().received and "two.md" in theirs.notes()


@pytest.mark.parametrize("transport", ["https", "ssh"])
def test_a_device_that_may_only_read_receives(lab, forge, pair, transport):
    name, ours, theirs = pair(transport)
    lab.b.env["MEMSYNC_TOKEN"] = forge.token("read:repository")["sha1"]
    if transport == "ssh":
        for key in lab.b.home.glob("forge-key*"):
            key.unlink()
        forge.ssh(name, lab.b, read_only=True)
    assert lab.b.sync().problems == ()
    theirs.write("stays.md", note("stays"))
    for new in ("two.md", "three.md")[: 2 if transport == "https" else 1]:  # The second would find it backing off.
        ours.write(new, note(new, f"The fact in {new}\n"))
        lab.a.sync()
        report = memsync.sync(replace(lab.b.machine, unattended=True))
        assert new in theirs.notes() and "may read but not write" in report.problems[0].cause


@pytest.mark.parametrize("transport", ["https", "ssh"])
def test_a_push_makes_the_repository_and_an_archived_one_says_so(lab, forge, transport):
    name = f"made-over-{transport}"
    url, ours = getattr(forge, transport)(name, lab.a), lab.a.project("code/app", {"one.md": note("one")})
    assert kinds(lab.a.migrate(remote=url, dry_run=True)) == ["no-repository"] and not forge.folder(name).exists()
    report = lab.a.migrate(remote=url)
    assert report.problems == () and report.sent and "A fact." in objects_text(forge.folder(name))
    forge.wait_for_first_push(name)
    forge.change(name, archived=True)
    ours.append("one.md", "More.\n")
    (problem,) = lab.a.sync().problems
    assert "is archived" in problem.cause and "token" not in problem.remedy
    if transport == "https":
        forge.api("DELETE", f"/repos/{USER}/{name}")
        assert kinds(lab.a.sync()) == ["no-repository"] and not forge.folder(name).exists()


def test_forget_on_a_protected_branch_sends_the_edit_and_names_other_branches(lab, forge, pair):
    name, ours, theirs = pair()
    forge.api("POST", f"/repos/{USER}/{name}/branches", new_branch_name="old-copy")
    forge.protect(name)
    ours.write("one.md", note("one", "Never sent.\n"))
    memsync.pull(lab.a.machine)
    ours.write("one.md", note("one", "Harmless.\n"))
    report = memsync.forget(lab.a.machine)
    assert kinds(report) == ["not-forgotten", "refused"] and "old-copy" in str(report.notices)
    assert lab.b.sync().received and theirs.read("one.md") == ours.read("one.md")
    assert "Never sent." not in objects_text(forge.folder(name))
    assert "allow forced pushes" in str(report.problems) and "allow forced pushes" in str(lab.a.sync().notices)
    lab.a.skew = 8 * 24 * 3600
    assert lab.a.sync().notices == ()


def test_each_round_after_a_refused_encrypt_says_to_allow_forced_pushes(lab, forge, pair):
    name, ours, _ = pair()
    forge.protect(name)
    assert "allow forced pushes" in str(memsync.encrypt(lab.a.machine).problems)
    ours.write("two.md", "<later>\n")
    (problem,) = lab.a.sync().problems
    assert "allow forced pushes" in problem.remedy and "<later>" not in objects_text(forge.folder(name))


@pytest.mark.parametrize("remedy", ["private", "encrypt", "setting"])
def test_a_repository_that_has_become_public_gets_no_plain_note(lab, forge, pair, remedy):
    name, ours, _ = pair()
    forge.change(name, private=False)
    assert "anyone can read it" in memsync.doctor(lab.a.machine).problems[0].cause
    ours.write("two.md", "<mine>\n")
    assert kinds(lab.a.sync()) == ["public"] and "<mine>" not in objects_text(forge.folder(name))
    if remedy == "private":
        forge.change(name, private=True)
    elif remedy == "encrypt":
        assert memsync.encrypt(lab.a.machine).complete
    else:
        put(lab.a.root / "config.toml", (lab.a.root / "config.toml").read_text() + "public = true\n")
    assert lab.a.sync().complete and lab.a.status().safe
    assert ("<mine>" in objects_text(forge.folder(name))) == (remedy != "encrypt")


def test_the_forge_of_an_ssh_remote_is_asked_once_a_day(lab, forge, pair, monkeypatch):
    name, ours, _ = pair("ssh")
    asked, answers = [], [Fault("offline", "no answer"), True, True, False]

    def lets_anyone(client, service):
        asked.append(client.get_url(""))
        if isinstance(answer := answers.pop(0), Fault):
            raise answer
        return answer

    monkeypatch.setattr("memsync.store.remote.network.real_host", lambda machine, host: "ssh.github.com")
    monkeypatch.setattr("memsync.store.remote.http.HttpClient.lets_anyone", lets_anyone)
    for day, problems, questions in ((0, [], 0), (1, [], 1), (1, [], 1), (2, ["public"], 2), (2, ["public"], 3)):
        lab.a.skew = day * 90_000
        ours.append("one.md", "More.\n")
        assert (kinds(lab.a.sync()), len(asked)) == (problems, questions)
    assert lab.a.sync().sent and set(asked) == {f"https://github.com/{USER}/{name}.git"}
