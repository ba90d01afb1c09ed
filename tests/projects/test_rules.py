"""Rules that reach every device."""

import json
import os
import shutil
import subprocess

import pytest

import memsync
from memsync.keys.origins import origin_prefix
from tests.support.lab import note, posix_only, put

ACME = "git@example.com:acme/billing.git"


def said(report, kind):
    return [notice for notice in report.notices if notice.kind == kind]


def kept_out(laptop):
    return {kept.directory: (kept.rule, kept.sent_as) for kept in laptop.status().kept_out}


def test_a_new_laptop_keeps_out_what_another_ignored_and_can_lift_the_rule(lab):
    ours = lab.a.project("clients/acme", {"a.md": "<nda a>\n"})
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    theirs = lab.b.project("Clients/acme", {"b.md": "<nda b>\n"})
    shutil.rmtree(lab.b.project("clients/gone", {"n.md": "<nda gone>\n"}, used=False).path)
    lab.b.project("clients-of-mine/app", {"n.md": "<mine>\n"})
    lab.join()
    assert "<nda" not in lab.published() and "acme" not in lab.published() and "<mine>" in lab.published()
    assert kept_out(lab.b)["~/Clients/acme"] == ("ignore ~/Clients", None) and not theirs.settings.exists()
    memsync.unignore(lab.b.machine, lab.b.home / "clients")
    lab.settle()
    assert ours.notes() == theirs.notes() == {"a.md", "b.md"}


def test_a_project_that_was_adopted_before_the_rule_was_heard_of_is_withdrawn(lab):
    lab.join()
    theirs = lab.b.project("clients/acme", {"n.md": "<nda>\n"}, ACME)
    lab.b.project("code/app", {"n.md": "<mine>\n"})
    memsync.pull(lab.b.machine)
    assert theirs.memory != theirs.native
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    assert lab.b.sync().sent and "<mine>" in lab.published()
    assert "acme" not in lab.published() and "<nda>" not in lab.published()
    assert theirs.memory == theirs.native and theirs.read("n.md") == "<nda>\n"


def test_a_rule_detaches_the_project_on_a_device_that_already_syncs_it(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    assert "memsync purge ~/code/app" in said(memsync.ignore(lab.a.machine, ours.path), "history")[0].remedy
    theirs.append("n.md", "<unsent>\n")
    lab.settle()
    assert "<unsent>" not in lab.published() and theirs.read("n.md") == note("n") + "<unsent>\n"
    assert theirs.memory == theirs.native and kept_out(lab.b) == {"~/code/app": ("ignore ~/code/app", "~/code/app")}


@pytest.mark.parametrize("when", ["before the rule", "in the same round", "only in the store"])
def test_ignoring_a_directory_covers_other_clones_of_its_checkouts(lab, when):
    if when == "only in the store":
        lab.b.project("clients/billing", {"n.md": note("n")}, ACME)
    elif when == "before the rule":
        lab.a.project("clients/deep/billing", origin=ACME, used=False)
    lab.join()
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    if when == "in the same round":
        lab.a.project("clients/billing", origin=ACME)
    clone = lab.a.project("scratch/fix", {"n.md": "<nda>\n"}, "https://kim@Example.com/acme/billing")
    lab.a.sync()
    assert "<nda>" not in lab.published() and "same origin" in kept_out(lab.a)["~/scratch/fix"][0]
    memsync.unignore(lab.a.machine, origin="example.com/acme/billing")
    assert "<nda>" in lab.published() and clone.memory != clone.native


@pytest.mark.parametrize(
    "text",
    [
        *("example.com/acme", "Example.com/ACME/", "https://kim:pw@example.com/acme", "git@example.com:acme"),
        *("ssh://git@example.com:2222/acme", "example.com:8443/acme", "example.com:acme.git"),
    ],
)
def test_an_origin_may_be_spelled_any_way(text):
    assert origin_prefix(text) == "example.com/acme"


@pytest.mark.parametrize("text", ["", "acme", "acme/billing", "/srv/git", "~/x", "example.com/a b", "example.com/*"])
def test_what_is_not_an_origin_is_refused(lab, text):
    with pytest.raises(memsync.MemsyncError, match=r"github\.com/acme"):
        memsync.ignore(lab.a.machine, origin=text)
    assert not lab.a.root.exists()


@pytest.mark.parametrize("here", [False, True])
def test_an_origin_covers_whole_segments(lab, here):
    lab.a.project("code/billing", {"n.md": "<nda>\n"}, ACME)
    lab.a.project("code/fan", {"n.md": "<mine>\n"}, "https://example.com/acme-fans/site")
    assert not said(memsync.ignore(lab.a.machine, origin="example.com/acme", here=here), "covers-nothing")
    lab.join(lab.a)
    assert "<nda>" not in lab.published() and "<mine>" in lab.published()
    assert any(lab.a.store.glob("meta/rules/*")) != here
    with pytest.raises(memsync.MemsyncError, match=r"unignore --origin example\.com/acme`"):
        memsync.unignore(lab.a.machine, origin=ACME)


def test_a_slip_is_pointed_out(lab):
    lab.a.project("code/billing", origin=ACME)
    (notice,) = said(memsync.ignore(lab.a.machine, origin="example.com/acne"), "covers-nothing")
    assert "the nearest is example.com/acme." in notice.remedy
    with pytest.raises(memsync.MemsyncError, match=r"--origin example\.com/acme"):
        memsync.ignore(lab.a.machine, "example.com/acme")


@pytest.mark.parametrize("loss", ["forget", "local store/.git rules.json", "store"])
def test_rules_survive(lab, loss):
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.join()
    lab.unplug()
    for path in map(lab.a.root.joinpath, loss.split()):
        shutil.rmtree(path, ignore_errors=True) if path.suffix != ".json" else path.unlink()
    clients = [laptop.project("clients/acme", {"n.md": "<nda>\n"}) for laptop in (lab.a, lab.b)]
    lab.a.sync()
    lab.plug_in()
    if loss == "forget":
        assert memsync.forget(lab.a.machine).complete
    lab.settle()
    assert "acme" not in lab.published() and not any(client.settings.exists() for client in clients)


def test_ignoring_again_beats_a_lifting_that_it_has_not_heard_of(lab):
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.join()
    memsync.unignore(lab.a.machine, lab.a.home / "clients")
    lab.b.project("clients/acme", {"n.md": "<nda>\n"})
    memsync.ignore(lab.b.machine, lab.b.home / "clients", offline=True)
    lab.settle()
    assert "<nda>" not in lab.published()


def test_ignore_is_complete_while_the_remote_is_away(lab):
    lab.join(lab.a)
    lab.unplug()
    report = memsync.ignore(lab.a.machine, lab.a.home / "clients")
    assert report.complete and "next sync" in report.notices[-1].remedy


def test_doctor_offers_to_share_an_entry_of_the_settings(lab):
    memsync.ignore(lab.a.machine, lab.a.home / "clients", here=True)
    lab.join(lab.a)
    assert "`memsync ignore ~/clients`" in said(memsync.doctor(lab.a.machine), "rules")[0].remedy
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    assert not said(memsync.doctor(lab.a.machine), "rules")


def test_a_project_that_is_taken_out_is_reported_with_its_notes(lab):
    client = lab.a.project("clients/acme", {"a.md": "One.\n", "b.md": "Two.\n"})
    lab.join(lab.a)
    assert [(p.state, p.notes) for p in memsync.ignore(lab.a.machine, client.path).projects] == [("detached", 2)]
    app = lab.a.project("code/app", {"c.md": "Three.\n"})
    lab.a.sync()
    counts = {p.directory: p.notes for p in memsync.uninstall(lab.a.machine).projects}
    assert counts[str(app.path)] == 1


def test_malformed_rules_stop_all_sending(lab):
    lab.join(lab.a)
    records = {"rules/a.json": {"effect": "ignore", "names": 3}, "rules/../b.json": {"effect": []}, "rules/c.json": 1}
    put(lab.a.root / "rules.json", json.dumps({"records": records}))
    lab.a.project("code/app", {"n.md": "<mine>\n"})
    with pytest.raises(memsync.MemsyncError, match=r"rules\.json: it is damaged"):
        lab.a.sync()
    assert "<mine>" not in lab.published()


def test_the_start_hook_tells_of_a_new_project_once_and_of_an_ignored_one_always(lab):
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.join(lab.a)
    app, client = lab.a.project("code/app"), lab.a.project("clients/acme")
    memsync.sync(memsync.Machine(**{**vars(lab.a.machine), "unattended": True}))

    def start(project):
        return lab.a.run("hook", "start", stdin=json.dumps({"cwd": str(project.path)}))

    first, second = json.loads(start(app)), json.loads(start(client))
    assert "now syncs to" in first["systemMessage"] and "memsync ignore ~/code/app" in first["systemMessage"]
    assert list(first) == ["systemMessage"] and list(second) == ["hookSpecificOutput"]
    assert "Never save anything about it in `~/.memsync/store/global/`" in str(second)


@posix_only
@pytest.mark.parametrize("answer", ["1", "~/clients/acme", "~/clients"])
def test_the_first_migrate_lets_projects_be_left_out_though_its_output_is_piped(lab, answer):
    client = lab.a.project("clients/acme", {"n.md": "<nda>\n"})
    lab.a.project("code/app", {"n.md": "<mine>\n"})
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"7\n{answer}\ny\n".encode())
    with lab.a.start("migrate", "--remote", lab.remote, stdin=terminal, stderr=subprocess.PIPE) as process:
        asked = process.communicate(timeout=60)[1].decode()
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    assert process.returncode == 0 and "1  ~/clients/acme" in asked and "7 is not in the list" in asked
    assert "<mine>" in lab.published() and "acme" not in lab.published() and client.memory == client.native


@pytest.mark.parametrize("rule", ["directory", "origin", "named store"])
def test_a_clone_of_the_checkout_itself_stays_out_until_it_is_let_in(lab, rule):
    client = lab.a.project("clients/acme", origin=ACME)
    if rule == "named store":
        memsync.migrate(memsync.named_store(lab.a.machine, "work"), only=[client.path])
    else:
        memsync.ignore(lab.a.machine, **{rule: client.path if rule == "directory" else "example.com/acme"})
    clone = lab.a.project("scratch/fix", {"n.md": "<nda>\n"}, client.path.as_posix())
    lab.join(lab.a)
    assert "<nda>" not in lab.published() and "scratch" not in lab.published()
    assert kept_out(lab.a)["~/scratch/fix"] == ("it was cloned from a directory that is kept out", None)
    memsync.unignore(lab.a.machine, clone.path)
    assert "<nda>" in lab.published()
