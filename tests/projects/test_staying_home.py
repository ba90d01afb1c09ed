"""A note goes only where the person chose: the cases in which whole rounds have to get `placement` its facts."""

import json
import shutil
from dataclasses import replace

import pytest

import memsync
from memsync.checkouts import repository
from memsync.commands import unattended
from tests.support.client import converse, needs_client
from tests.support.lab import SYSTEM_PATH, git, init_repository, kinds, note, objects_text, posix_only, put

ACME, NDA = "git@example.com:acme/billing.git", {"n.md": "<nda>\n"}


@pytest.fixture
def work(lab):
    return init_repository(lab.root / "work.git", bare=True)


def at_work(laptop):
    return memsync.named_store(laptop.machine, "work")


def notices(report, kind):
    return [notice for notice in report.notices if notice.kind == kind]


@pytest.mark.parametrize("lost", ["", "local", "store/.git", "local store/.git"])
def test_a_deleted_checkout_stays_out_until_it_is_released(lab, lost):
    client = lab.a.project("code/billing", NDA, ACME)
    memsync.ignore(lab.a.machine, origin="example.com/acme")
    lab.join(lab.a)
    shutil.rmtree(client.path)
    for folder in lost.split():
        shutil.rmtree(lab.a.root / folder)
    lab.settle(lab.a)
    assert "<nda>" not in lab.published() and lab.a.status().local_only == ("~/code/billing",)
    memsync.unignore(lab.a.machine, client.path)
    assert "<nda>" in lab.published()


def test_an_orphan_under_an_origin_rule_is_named_once_and_in_status(lab):
    shutil.rmtree(lab.a.project("code/old", NDA).path)
    memsync.ignore(lab.a.machine, origin="example.com/acme")
    (told,) = notices(lab.a.migrate(remote=lab.remote), "kept-home")
    assert "memsync unignore ~/code/old" in told.remedy and not lab.a.sync().notices
    assert notices(lab.a.status(), "kept-home") == [told] and not lab.a.status().safe
    memsync.ignore(lab.a.machine, lab.a.home / "code/old", here=True)
    assert lab.a.status().safe and "<nda>" not in lab.published()


@pytest.mark.parametrize("file", ["rules.json", "config.toml"])
def test_another_stores_damaged_rules_keep_new_projects_home(lab, work, file):
    mine = lab.a.project("code/mine", {"n.md": note("n")})
    lab.join(lab.a)
    memsync.migrate(at_work(lab.a), remote=work, origins=["example.com/acme"])
    put(lab.a.home / ".memsync-work" / file, "{,")
    lab.a.project("code/new", NDA)
    mine.append("n.md", "<mine>\n")
    (problem,) = lab.a.sync().problems
    assert problem.subject == f"~/.memsync-work/{file}"
    assert "<mine>" in lab.published() and "<nda>" not in lab.published()


def test_a_rule_that_is_damaged_on_the_remote_holds_and_is_mended(lab):
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.join()
    (rule,) = (clone := lab.clone()).glob("meta/rules/*")
    put(rule, "{,")
    git(clone, "commit", "-qam", "slip")
    git(clone, "push", "-q")
    lab.b.sync()
    lab.b.project("clients/acme", NDA)
    assert kinds(lab.b.sync()) == ["config"]
    lab.a.sync()
    assert lab.b.sync().complete and "<nda>" not in lab.published()


def test_an_edit_in_the_brain_is_withdrawn_when_a_rule_arrives(lab):
    client = lab.a.project("clients/acme", {"n.md": note("n")})
    lab.join()
    memsync.refresh_brain(lab.b.machine, lab.b.home / "Brain", two_way=True)
    memsync.ignore(lab.a.machine, client.path)
    page = lab.b.home / "Brain/projects/acme/n.md"
    put(page, page.read_text() + "<nda>\n")
    lab.settle()
    assert "<nda>" not in lab.published() and "<nda>" in page.read_text() and notices(lab.b.status(), "kept-home")
    memsync.unignore(lab.a.machine, client.path)
    lab.settle()
    assert "<nda>" in client.read("n.md")


@pytest.mark.parametrize("encrypted", [False, True])
def test_only_a_rule_raises_the_format(lab, encrypted):
    lab.a.migrate(remote=lab.remote, encrypt=encrypted)
    assert json.loads((lab.a.store / "memsync.json").read_text())["format"] == 1 + encrypted
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    marker = json.loads((lab.a.store / "memsync.json").read_text())
    assert (marker["format"], marker.get("encrypted", False)) == (3, encrypted)
    shutil.rmtree(lab.a.root / "local")  # With the key.
    lab.a.project("code/app", {"n.md": "<mine>\n"})
    lab.a.sync()
    assert ("<mine>" in lab.published()) != encrypted


def test_a_store_with_a_rule_can_be_encrypted(lab):
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.join()
    assert memsync.encrypt(lab.a.machine).complete and kinds(lab.b.sync()) == ["no-key"]
    memsync.set_key(lab.b.machine, memsync.get_key(lab.a.machine))
    assert lab.b.sync().complete and b'"encrypted": true' in (lab.b.store / "memsync.json").read_bytes()


def test_another_laptops_directory_waits_for_migrate_and_spares_what_syncs(lab, work):
    blog = lab.a.project("code/blog", {"n.md": note("n")}, "example.com:kim/blog")
    lab.join()
    memsync.migrate(at_work(lab.a), remote=work, origins=["example.com/acme"])
    lab.b.project("code/reports", {"n.md": note("n")})
    memsync.migrate(at_work(lab.b), remote=work, only=[lab.b.home / "code"])
    hunt = lab.a.project("code/hunt", {"n.md": "<mine 1>\n"})
    blog.append("n.md", "<mine 2>\n")
    for machine in (at_work(lab.a), lab.a.machine) * 2:
        memsync.sync(machine)
    assert "<mine" not in objects_text(work) and "<mine 2>" in lab.published()
    assert notices(memsync.status(at_work(lab.a)), "rule-waits")
    memsync.unignore(lab.a.machine, hunt.path)
    assert "<mine 1>" in lab.published()


def test_a_project_is_named_with_its_first_note_and_finds_its_twin(lab):
    ours, theirs = lab.a.project("code/billing", origin=ACME), lab.b.project("src/bills", origin=ACME)
    lab.join()
    assert "bill" not in lab.published()
    ours.write("n.md", note("n"))
    lab.settle()
    assert theirs.notes() == {"n.md"}


def test_a_project_with_no_note_gives_up_a_key_that_another_repository_takes(lab):
    ours, theirs = lab.a.project("code/api", origin=ACME), lab.b.project("code/api", origin="example.com:kim/api")
    lab.join()
    ours.write("n.md", note("n"))
    lab.settle()
    theirs.write("own.md", note("own"))
    lab.settle()
    assert (ours.notes(), theirs.notes()) == ({"n.md"}, {"own.md"})


def test_a_rule_matches_an_address_after_insteadof(lab):
    put(lab.a.home / ".gitconfig", '[url "git@example.com:acme/"]\n\tinsteadOf = job:\n')
    lab.a.project("code/billing", NDA, "job:billing")
    memsync.ignore(lab.a.machine, origin="example.com/acme")
    lab.join(lab.a)
    assert "<nda>" not in lab.published()


@posix_only
@pytest.mark.parametrize(("rule", "origin"), [("example.com/acme", "job:acme/billing"), ("job/acme", ACME)])
def test_a_rule_matches_through_an_ssh_alias(lab, rule, origin):
    (lab.a.bin / "ssh").symlink_to(shutil.which("ssh", path=SYSTEM_PATH) or pytest.skip("needs ssh"))
    put(lab.a.home / ".ssh/config", "Host job\n  HostName example.com\n")
    lab.a.project("code/billing", NDA, origin)
    memsync.ignore(lab.a.machine, origin=rule)
    lab.join(lab.a)
    assert "<nda>" not in lab.published()


def test_a_first_commit_is_looked_up_once_and_not_by_the_start_hook(lab, monkeypatch):
    memsync.ignore(lab.a.machine, origin="example.com/acme")
    lab.a.project("code/billing", origin=ACME).with_history("billing")
    lab.join(lab.a)
    copy, limits = lab.a.project("copy", NDA).with_history("billing", 1001), []
    monkeypatch.setattr(
        "memsync.projects.sighting.root_commit",
        lambda git_dir, limit: (limits.append(limit), repository.root_commit(git_dir, limit))[1],
    )
    unattended.before_conversation(lab.a.machine, str(copy.path))
    assert set(limits) == {1000} and copy.memory == copy.native
    limits.clear()
    lab.settle(lab.a)
    assert limits == [None] and "<nda>" not in lab.published()


def test_a_shallow_clone_has_no_first_commit(lab):
    source = lab.a.project("source").with_history("app", 3)
    git(lab.a.home, "clone", "-q", "--depth", "1", source.path.as_uri(), "shallow")
    first = git(source.path, "rev-list", "--max-parents=0", "HEAD").strip()
    assert [repository.root_commit(str(lab.a.home / name / ".git")) for name in ("source", "shallow")] == [first, ""]


@pytest.mark.parametrize("ignored", [False, True])
def test_notes_written_through_a_copied_pointer_go_to_their_own_project(lab, ignored):
    ours, _ = lab.pair({"n.md": note("n")})
    if ignored:
        memsync.ignore(lab.a.machine, lab.a.home / "clients")
    client = lab.a.project("clients/acme", origin=ACME)
    shutil.copytree(ours.settings.parent, client.settings.parent)
    stamp = f"  originSessionId: {client.transcript(age=0).stem}\n  modified:"
    for name in ("first", "second"):  # The conversation keeps the folder that it began with.
        ours.write(f"{name}.md", note(name, "<nda>\n").replace("  modified:", stamp))
        ours.append("MEMORY.md", f"- [The <nda> deal]({name}.md)\n")
        lab.a.sync()
    assert ours.notes() == {"n.md"} and "<nda>" not in ours.read("MEMORY.md")
    assert client.notes() == {"first.md", "second.md"} and client.read("MEMORY.md").count("<nda> deal") == 2
    assert ("<nda>" in lab.published()) != ignored


def test_a_new_project_takes_only_its_own_notes_from_a_deleted_ones_folder(lab):
    old = lab.a.project("work/a.b", {"old.md": note("old")})
    old.transcript()
    shutil.rmtree(old.path)
    lab.a.migrate()
    new = lab.a.project("work/a_b", {"new.md": note("new")})
    new.transcript()
    lab.a.sync()
    assert new.memory != new.native and new.notes() == {"new.md"}


def test_a_first_migrate_to_a_named_stores_remote_changes_nothing(lab, work):
    memsync.migrate(at_work(lab.b), remote=work, origins=["example.com/acme"])
    mine = lab.a.project("code/mine", {"n.md": "<mine>\n"})
    with pytest.raises(memsync.MemsyncError, match="--store NAME"):
        lab.a.migrate(remote=work)
    assert mine.memory == mine.native and memsync.get_remote(lab.a.machine) is None
    lab.join(lab.a)
    assert "<mine>" in lab.published() and "<mine>" not in objects_text(work)


def test_a_named_store_does_not_join_a_default_stores_remote(lab):
    lab.join(lab.a)
    lab.b.project("code/billing", NDA, ACME)
    with pytest.raises(memsync.MemsyncError, match="another of your stores"):
        memsync.migrate(at_work(lab.b), remote=lab.remote, origins=["example.com/acme"])
    assert "<nda>" not in lab.published() and lab.a.sync().complete


def test_a_work_accounts_set_up_is_not_the_default_stores(lab, work):
    lab.join(lab.a)
    lab.a.env["CLAUDE_CONFIG_DIR"] = str(account := lab.a.home / ".claude-work")
    put(account / "CLAUDE.md", "<nda>\n")
    memsync.migrate(at_work(lab.a), remote=work, origins=["example.com/acme"])
    memsync.install(lab.a.machine, schedule=False)
    for machine in (lab.a.machine, at_work(lab.a)):
        memsync.carry(machine)
    assert "<nda>" in objects_text(work) and "<nda>" not in lab.published()


def test_a_new_remote_hears_of_a_rule_on_the_old_one(lab, work):
    ours, theirs = lab.pair({"n.md": note("n")})
    memsync.ignore(lab.a.machine, ours.path)
    theirs.append("n.md", "<nda>\n")
    memsync.set_remote(lab.b.machine, work)
    assert lab.b.sync().complete and "about n" in objects_text(work) and "<nda>" not in objects_text(work)


def test_status_knows_without_its_cache_that_the_remote_is_lost(lab):
    lab.pair({"n.md": note("n")})
    clone = lab.clone()
    git(clone, "checkout", "-q", "--orphan", "other")
    git(clone, "rm", "-qrf", ".")
    put(clone / "main.c", "")
    git(clone, "add", ".")
    git(clone, "commit", "-qm", "code")
    git(clone, "push", "-qf", "origin", "other:main")
    assert kinds(lab.a.sync()) == ["not-a-store"]
    shutil.rmtree(lab.a.root / "cache")
    assert not lab.a.status().safe


def test_an_upgrade_moves_the_rule_for_global_notes_beside_each_pointer(lab):
    mine, rule = lab.a.project("code/app", {"n.md": note("n")}), "Edit(~/.memsync/store/global/**)"
    lab.a.migrate()
    settings = put(lab.a.claude / "settings.json", json.dumps({"permissions": {"allow": ["Bash(ls)", rule]}}))
    put(lab.a.root / "local/install.json", json.dumps({"originals": {"~/.claude/settings.json": ""}}))
    lab.a.sync()
    assert rule in mine.settings.read_text() and json.loads(settings.read_text())["permissions"]["allow"] == [
        "Bash(ls)"
    ]
    memsync.ignore(lab.a.machine, mine.path)
    assert not mine.settings.exists()


@needs_client
def test_claude_must_ask_to_write_a_global_note_in_an_ignored_project(lab):
    projects = [lab.a.project(path, {"n.md": note("n")}) for path in ("code/app", "clients/acme")]
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.a.migrate()
    memsync.install(lab.a.machine, schedule=False, add_hooks=False)
    for project in projects:
        converse(lab.a, project.path, {str(lab.a.store / f"global/{project.path.name}.md"): note("n")})
    assert [path.name for path in (lab.a.store / "global").iterdir()] == ["app.md"]


@pytest.mark.parametrize("checkout", [False, True])
@pytest.mark.parametrize("recent", [False, True])
def test_a_new_project_at_a_deleted_work_checkouts_path_shares_nothing_with_it(lab, work, checkout, recent):
    old = lab.a.project("code/tmp", NDA, ACME)
    if recent:
        old.transcript(age=5)
    memsync.migrate(at_work(lab.a), remote=work, origins=["example.com/acme"])
    lab.join(lab.a)
    shutil.rmtree(old.path)
    memsync.sync_all(everywhere := replace(lab.a.machine, memsync_home=None))
    lab.a.project("code/tmp", {"b.md": "<mine>\n"}, checkout=checkout)
    for _ in range(2):
        memsync.sync_all(everywhere)
    assert "<nda>" not in lab.published() and "<mine>" not in objects_text(work)


def test_no_store_takes_anothers_address_or_moves_for_a_missing_name(lab, work):
    job = lab.a.project("job/billing", NDA)
    lab.join(lab.a)
    with pytest.raises(memsync.MemsyncError, match="add `--store NAME`"):
        lab.a.migrate(remote=work, only=[job.path])
    memsync.migrate(at_work(lab.a), remote=work, only=[job.path])
    with pytest.raises(memsync.MemsyncError, match="remote of the work store"):
        memsync.set_remote(lab.a.machine, work)
    with pytest.raises(memsync.MemsyncError, match="remote of the work store"):
        memsync.migrate(memsync.named_store(lab.a.machine, "wrok"), remote=work)
    assert list(memsync.stores(lab.a.machine)) == ["default", "work"]


def test_a_pointer_copied_across_a_rule_is_not_believed_nor_is_a_late_index_line_sent(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    client = lab.a.project("clients/acme")
    shutil.copytree(ours.settings.parent, client.settings.parent)
    stamp = f"  originSessionId: {client.transcript(age=0).stem}\n  modified:"
    ours.write("deal.md", note("deal", "<nda>\n").replace("  modified:", stamp))
    lab.a.sync()
    ours.append("MEMORY.md", "- [The <nda> deal](deal.md)\n")
    lab.a.sync()
    assert "<nda>" not in lab.published() and client.notes() == {"deal.md"} and "<nda>" in client.read("MEMORY.md")


@posix_only
@pytest.mark.parametrize("linked", ["a", "b"])
def test_an_ignored_directory_may_be_a_link_on_one_laptop(lab, linked):
    (real := getattr(lab, linked).home / "Drive/clients").mkdir(parents=True)
    (getattr(lab, linked).home / "clients").symlink_to(real)
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.b.project("Drive/clients/x" if linked == "b" else "clients/x", NDA)
    lab.join()
    assert "<nda>" not in lab.published()


def test_a_checkout_cloned_into_an_ignored_directory_covers_its_other_clones(lab):
    (lab.a.home / "clients").mkdir()
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.join()
    lab.a.project("clients/billing", origin=ACME, used=False)
    lab.a.sync()
    lab.b.project("scratch/fix", NDA, ACME)
    assert lab.b.sync().complete and "<nda>" not in lab.published()


def test_a_project_left_out_of_a_named_store_goes_on_in_the_default_one(lab, work):
    blog = lab.a.project("code/blog", {"n.md": note("n")})
    lab.join(lab.a)
    memsync.ignore(at_work(lab.a), blog.path)
    memsync.migrate(at_work(lab.a), remote=work, only=[lab.a.home / "code"])
    blog.append("n.md", "<mine>\n")
    lab.a.sync()
    assert "<mine>" in lab.published() and "blog" not in objects_text(work)


def test_purge_of_another_clone_is_meant_for_the_default_store(lab, work):
    lab.a.project("code/billing", NDA, ACME)
    lab.join(lab.a)
    memsync.migrate(at_work(lab.a), remote=work, origins=["example.com/acme"])
    clone = lab.b.project("src/billing", origin=ACME)
    lab.join(lab.b)
    memsync.migrate(at_work(lab.b), remote=work)
    assert "from the default store" in lab.b.run("purge", clone.path, "--dry-run")


def test_a_store_whose_settings_are_lost_says_so(lab, work):
    lab.join(lab.a)
    memsync.migrate(at_work(lab.a), remote=work, origins=["example.com/acme"])
    (lab.a.home / ".memsync-work/config.toml").unlink()
    reports = memsync.status_all(replace(lab.a.machine, memsync_home=None))
    assert reports["default"].safe and kinds(reports["work"]) == ["not-migrated"]


def test_an_origin_rule_that_arrives_holds_back_an_unsent_project_whose_origin_was_never_seen(lab):
    shutil.rmtree(lab.a.project("tmp/old", {"o.md": note("o", "Sent before.\n")}).path)
    lab.join()
    gone = lab.a.project("tmp/lab", {"n.md": note("n", "Umbrella's plan.\n")}, "git@example.com:umbrella/lab.git")
    shutil.rmtree(gone.path)
    memsync.ignore(lab.b.machine, origin="example.com/umbrella")
    lab.unplug()
    assert lab.a.sync().committed
    lab.plug_in()
    lab.settle()
    assert "Umbrella's plan" not in lab.published() and (gone.native / "n.md").exists()
    assert [notice.subject for notice in lab.a.status().notices if notice.kind == "kept-home"] == ["~/tmp/lab"]
    memsync.unignore(lab.a.machine, gone.path)
    assert "Umbrella's plan" in lab.published()
