"""Named stores: which one takes a project, and commands that cover them all."""

import json

import pytest

import memsync
from memsync.device.opening import opened
from tests.round.test_crashes import each_write_point
from tests.support.faults import injected
from tests.support.lab import FAILED, PARTIAL, USAGE, init_repository, kinds, note, objects_text, put

ACME = "git@example.com:acme/billing.git"


def start(lab, laptop, name="work", **rules):
    remote = lab.root / f"{name}.git"
    if not remote.exists():
        init_repository(remote, bare=True)
    return memsync.migrate(memsync.named_store(laptop.machine, name), remote=remote, **rules)


def held(lab, name="work"):
    return objects_text(lab.root / f"{name}.git")


def store_of(project):
    return project.memory.relative_to(project.laptop.home).parts[0]


def test_a_project_moves_with_its_notes_on_each_device_that_joins(lab):
    lab.a.project("code/mine", {"n.md": "<mine>\n"})
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.append("n.md", "<unsent>\n")
    plan = start(lab, lab.a, only=[ours.path], dry_run=True)
    assert [(project.key, project.notes) for project in plan.projects] == [("~/code/app", 1)]
    report = start(lab, lab.a, only=[ours.path])
    assert report.complete and "memsync --store default purge ~/code/app" in report.notices[-1].remedy
    assert store_of(ours) == ".memsync-work" and "<unsent>" in held(lab) and "<unsent>" not in lab.published()
    assert "`memsync status` says what keeps a project out" in lab.b.run("sync")
    assert theirs.memory == theirs.native and "a named store" in lab.b.status().kept_out[0].rule
    start(lab, lab.b)
    assert store_of(theirs) == ".memsync-work" and theirs.files() == ours.files() and "<mine>" not in held(lab)

    for _ in range(2):  # Run again, it must not turn to the copy that is meant to stay.
        lab.a.run("purge", ours.path, "--yes")
    assert not (lab.a.store / "projects/code+app").exists() and "<unsent>" in ours.read("n.md")
    assert memsync.sync(memsync.named_store(lab.a.machine, "work")).complete and store_of(ours) == ".memsync-work"


def test_a_move_that_is_killed_loses_and_leaks_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=47):
        client = lab.a.project("clients/acme", {"n.md": "<sent>\n"})
        lab.a.project("code/mine", {"n.md": "<mine>\n"})
        lab.a.migrate(remote=lab.remote)
        client.append("n.md", "<nda>\n")
        init_repository(lab.root / "work.git", bare=True)
        with injected(fault):
            start(lab, lab.a, only=[client.path.parent])
        assert client.read("n.md") == "<sent>\n<nda>\n"
        assert start(lab, lab.a, only=[client.path.parent]).complete
        assert client.read("n.md") == "<sent>\n<nda>\n" and store_of(client) == ".memsync-work"
        assert "<nda>" in held(lab) and "<nda>" not in lab.published() and "<mine>" not in held(lab)


def test_the_most_exact_rule_wins_even_where_only_one_store_is(lab):
    lab.join(lab.a)
    names = ("clients/one", "clients/big/app", "clients/big/secret", "clients/tool")
    projects = [lab.a.project(name, {"n.md": f"<{name}>\n"}, ACME * (name == "clients/tool")) for name in names]
    memsync.ignore(lab.a.machine, projects[2].path, offline=True)
    memsync.ignore(lab.a.machine, lab.a.home / "clients", offline=True)
    start(lab, lab.a, "big", only=[lab.a.home / "clients/big"], origins=["example.com/acme"])
    start(lab, lab.a, "work", only=[lab.a.home / "clients"])
    assert list(map(store_of, projects)) == [".memsync-work", ".memsync-big", ".claude", ".memsync-big"]
    theirs = lab.b.project("clients/big/app", {"n.md": "<theirs>\n"})
    start(lab, lab.b, "work")
    assert theirs.memory == theirs.native and "clients/big" not in held(lab) and "clients" not in lab.published()


def test_a_named_store_with_no_rule_takes_nothing(lab):
    lab.a.project("code/mine", {"n.md": "<mine>\n"})
    assert [notice.kind for notice in start(lab, lab.a).notices] == ["no-rule"] and "<mine>" not in held(lab)


def test_a_rule_that_arrives_from_a_named_stores_remote_moves_nothing_unasked(lab):
    mine = lab.a.project("code/mine", {"n.md": "<mine>\n"})
    lab.join(lab.a)
    start(lab, lab.a, origins=["example.com/acme"])
    start(lab, lab.b, only=[lab.b.home])
    for _ in range(2):
        for machine in memsync.stores(lab.a.machine).values():
            memsync.sync(machine)
    assert store_of(mine) == ".memsync" and "<mine>" not in held(lab)


@pytest.fixture
def both(lab):
    mine, client = lab.a.project("code/app", {"m.md": note("m")}), lab.a.project("clients/acme", {"c.md": note("c")})
    start(lab, lab.a, only=[client.path.parent])
    lab.join(lab.a)
    return mine, client


def test_one_stores_trouble_holds_back_only_itself(lab, both):
    lab.unplug()
    for project in both:
        project.write("new.md", f"<{project.path.name}>\n")
    assert "Store work:" in lab.a.run("sync", code=PARTIAL) and "<acme>" in held(lab)
    report = json.loads(lab.a.run("status", "--json", code=PARTIAL))
    assert not report["safe"] and report["stores"]["work"]["safe"]
    lab.plug_in()
    put(lab.a.home / ".memsync-work/config.toml", "[")
    assert "`memsync --store work sync`" in lab.a.run("sync", code=PARTIAL) and "<app>" in lab.published()


def test_a_path_picks_its_store(lab, both):
    _, client = both
    assert "c.md" in lab.a.run("log", client.path) and "m.md" not in lab.a.run("log", client.memory / "c.md")
    assert "Store work:" in lab.a.run("ignore", client.path) and client.memory == client.native
    lab.a.run("unignore", client.path)
    assert store_of(client) == ".memsync-work" and "acme" not in lab.published()


def test_search_keeps_to_the_default_store_and_the_directorys(lab, both):
    def found(directory, *options):
        with lab.a.start("search", "--json", "fact", *options, cwd=directory) as process:
            return {hit["project"] for hit in json.loads(process.communicate()[0])["hits"]}

    mine, client = both
    assert found(mine.path) == {"~/code/app"}
    assert found(client.path) == found(mine.path, "--all") == {"~/code/app", "~/clients/acme"}
    assert found(mine.path, "--project", "acme") == {"~/clients/acme"}
    assert found(client.path, "--project", "app") == {"~/code/app"}


def test_uninstalling_every_store_sends_nothing_to_the_other(lab, both):
    lab.a.root = lab.a.home / ".memsync-rest"  # As MEMSYNC_HOME made one, which takes whatever is free.
    lab.a.migrate(remote=init_repository(lab.root / "rest.git", bare=True))
    lab.a.run("uninstall")
    assert all(project.memory == project.native and project.notes() for project in both)
    assert "about" not in held(lab, "rest") and "acme" not in lab.published()


def test_a_named_stores_global_notes_reach_only_its_own_conversations(lab, both):
    work = memsync.named_store(lab.a.machine, "work")
    put(lab.a.home / ".memsync-work/store/global/g.md", note("g", description="house-rule"))
    memsync.sync(work)
    assert "house-rule" not in (lab.a.home / ".memsync-work/local/global.md").read_text()
    events = (json.dumps({"cwd": str(project.path)}) for project in both)
    mine, theirs = (lab.a.run("--store", "work", "hook", "start", stdin=event) for event in events)
    assert not mine and "house-rule" in theirs and "`~/.memsync/store/global/`" in theirs


@pytest.mark.parametrize("name", ["", "../x", "a b", "-x", "a/b", "x" * 41])
def test_a_name_that_is_not_a_plain_word_is_refused(lab, name):
    with pytest.raises(memsync.MemsyncError, match="plain word"):
        memsync.named_store(lab.a.machine, name)


def test_the_command_line_refuses_it_too(lab):
    assert "plain word" in lab.a.run("--store", "../x", "migrate", code=USAGE) and not list(lab.a.home.iterdir())


def test_a_named_store_cannot_start_on_another_stores_remote(lab):
    lab.join(lab.a)
    client = lab.a.project("clients/acme", {"c.md": "<nda>\n"})
    with pytest.raises(memsync.MemsyncError, match="remote of the default store"):
        memsync.migrate(memsync.named_store(lab.a.machine, "work"), remote=lab.remote, only=[client.path])
    assert start(lab, lab.a, only=[client.path]).complete
    assert "<nda>" in held(lab) and "<nda>" not in lab.published()


def test_a_migrate_that_is_refused_takes_nothing_from_the_default_store(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    with pytest.raises(memsync.MemsyncError):
        memsync.migrate(memsync.named_store(lab.a.machine, "work"), remote="nowhere", only=[ours.path])
    assert lab.a.sync().complete and store_of(ours) == ".memsync"


@pytest.mark.parametrize("name", ["default", "work"])
def test_a_store_that_is_given_the_others_remote_sends_nothing(lab, name):
    lab.a.project("code/mine", {"n.md": "<mine>\n"})
    lab.join(lab.a)
    start(lab, lab.a, only=[lab.a.project("clients/acme", {"c.md": "<nda>\n"}).path])
    machine = memsync.named_store(lab.b.machine, name)
    right, wrong = (lab.remote, lab.root / "work.git")[:: 1 if name == "default" else -1]
    memsync.migrate(machine, remote=right)
    with pytest.raises(memsync.MemsyncError, match="Nothing was sent"):
        memsync.migrate(machine, remote=wrong)
    assert memsync.get_remote(machine) == str(right) and memsync.sync(machine).complete
    memsync.set_remote(machine, wrong)
    assert kinds(memsync.sync(machine)) == ["not-a-store"]
    memsync.set_remote(machine, right)
    assert memsync.sync(machine).complete and "<mine>" not in held(lab) and "<nda>" not in lab.published()


def test_ignore_reaches_every_store_that_has_a_project_in_the_directory(lab):
    outer, inner = (lab.a.project(path, {"n.md": note("n")}) for path in ("job/app", "job/client/app"))
    lab.a.project("code/mine", {"n.md": note("n")})
    lab.join(lab.a)
    start(lab, lab.a, only=[outer.path.parent])
    start(lab, lab.a, "client", only=[inner.path.parent])
    assert "Store default" not in lab.a.run("ignore", outer.path.parent)
    assert (outer.memory, inner.memory) == (outer.native, inner.native)
    assert "Still kept out" not in lab.a.run("unignore", outer.path.parent)
    assert (store_of(outer), store_of(inner)) == (".memsync-work", ".memsync-client")


def test_an_ignore_of_a_named_stores_own_origin_can_be_lifted(lab):
    client = lab.a.project("clients/acme", {"c.md": note("c")}, ACME)
    lab.join(lab.a)
    start(lab, lab.a, origins=["example.com/acme"])
    for command in ("ignore", "unignore"):
        lab.a.run(command, "--origin", "example.com/acme")
    assert store_of(client) == ".memsync-work" and "belongs to the store work" in lab.a.status().kept_out[0].rule


def test_doctors_advice_for_an_old_entry_leaves_the_named_store_syncing(lab):
    client = lab.a.project("job/app", {"c.md": note("c")})
    memsync.ignore(lab.a.machine, client.path.parent, here=True)
    lab.join(lab.a)
    work = memsync.named_store(lab.a.machine, "work")
    memsync.migrate(work)
    with opened(work) as (device, _):  # As the first release left it.
        device.configure(only=("~/job",), by_rule=False)
    (advice,) = (notice.remedy for notice in memsync.doctor(lab.a.machine).notices if notice.kind == "rules")
    lab.a.run(*advice.split("`")[1].split()[1:])
    assert memsync.sync(work).complete and store_of(client) == ".memsync-work"


def test_an_ignore_in_a_mistyped_store_does_not_pass_for_done(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    assert "the other stores go on syncing" in lab.a.run("--store", "wrok", "ignore", ours.path)


def test_a_laptop_with_only_a_named_store_is_not_told_to_migrate(lab):
    start(lab, lab.a, origins=["example.com/acme"])
    assert "Choose one with --store: work." in lab.a.run("log", code=FAILED)


def test_a_named_store_never_invites_the_persons_own_subagents_memory(lab):
    client = lab.a.project("clients/acme", {"c.md": note("c")})
    put(lab.a.claude / "agent-memory/coach/n.md", note("n"))
    work = memsync.named_store(lab.a.machine, "work")
    start(lab, lab.a, only=[client.path])
    assert memsync.status(work).uncovered == ("~/.claude/agent-memory",)
    lab.join(lab.a)
    assert memsync.status(work).safe and lab.a.status().uncovered == ("~/.claude/agent-memory",)


def test_a_project_that_two_stores_keep_out_is_counted_once(lab):
    lab.join(lab.a)
    start(lab, lab.a, only=[lab.a.project("clients/acme", {"c.md": note("c")}).path.parent])
    secret = lab.a.project("clients/secret", {"s.md": note("s")})
    for name in ("default", "work"):
        memsync.ignore(memsync.named_store(lab.a.machine, name), secret.path)
    assert "except 1 project that you keep out" in lab.a.run("status")
    assert "work carry" not in lab.a.run("status") and "`memsync carry`" in lab.a.run("status")


def test_a_purge_is_signed_with_the_name_that_the_device_was_given(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    lab.a.run("devices", "--rename", "attic")
    lab.a.run("purge", ours.path, "--yes")
    assert "attic: purge a project" in lab.published()
