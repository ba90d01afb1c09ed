"""The Brain in a round: the mirror, `global/`, and what can go wrong with a vault."""

import os
import shutil
from contextlib import suppress

import pytest

import memsync
from memsync import name_project, promote, refresh_brain
from memsync.brain import mirror
from tests.support.lab import FAILED, PARTIAL, TOKEN, files, kinds, note, posix_only, put


@pytest.fixture
def brain(lab):
    return lab.root / "My Vault/Brain"


@pytest.fixture
def app(lab, brain):
    """One device with one project, one global note and a Brain."""
    project = lab.a.project("code/app", {"a.md": note("a"), "b.md": note("b"), "c.md": note("c")})
    lab.a.migrate(remote=lab.remote)
    put(lab.a.store / "global/me.md", note("me", "I use fish.\n"))
    assert refresh_brain(lab.a.machine, brain).problems == ()
    return project


def stamps(folder):
    statuses = {path: (folder / path).stat() for path in files(folder)}
    return {path: (status.st_ino, status.st_mtime_ns) for path, status in statuses.items()}


def saved(laptop):
    return b"".join(files(laptop.root / "backups").values())


def text(path):
    return path.read_text(encoding="utf-8")


def test_only_what_changed_is_written(lab, app, brain):
    before = stamps(brain)
    lab.a.skew = 3600
    lab.a.sync()
    shutil.rmtree(lab.a.root / "cache")
    assert refresh_brain(lab.a.machine).notices == () and stamps(brain) == before
    app.append("a.md", "More.\n")
    lab.a.sync()
    changed = {path for path, stamp in stamps(brain).items() if stamp != before[path]}
    assert changed == {"projects/app/a.md", "last-backup.txt"}
    assert "app: 3 notes" in text(brain / "last-backup.txt") and "  type: project" in app.read("a.md")


def test_deletions_are_mirrored_and_a_persons_files_stay(lab, app, brain):
    own = [put(brain / path, "my own\n") for path in ("projects/app/mine.md", "projects/Ideas/x.md", "todo.md")]
    (app.memory / "b.md").unlink()
    lab.a.sync()
    assert not (brain / "projects/app/b.md").exists()
    own.append(put(brain / "projects/app/b.md", "my own\n"))
    app.write("mine.md", note("mine"))
    for _ in range(2):
        (problem,) = lab.a.sync().problems
        assert problem.subject.endswith("mine.md") and "a file of yours" in problem.cause
    shutil.rmtree(app.memory)
    assert lab.a.sync(allow_deletes=True).problems == ()
    assert set(files(brain / "projects/app")) == {"mine.md", "b.md"} and {text(path) for path in own} == {"my own\n"}


def test_a_persons_front_page_and_table_are_not_replaced(lab, brain):
    lab.a.migrate()
    own = [put(brain / name, "my own\n") for name in ("BRAIN.md", "All notes.base")]
    assert kinds(refresh_brain(lab.a.machine, brain)) == ["skipped"]
    assert {text(path) for path in own} == {"my own\n"}


@pytest.mark.parametrize("path", ["projects/app/a.md", "BRAIN.md"])
def test_a_hand_edit_is_saved_once_and_replaced(lab, app, brain, path):
    ours = text(brain / path)
    put(brain / path, "typed in Obsidian\n")
    (notice,) = lab.a.sync().notices
    assert notice.subject.endswith(path) and text(brain / path) == ours and lab.a.sync().notices == ()
    assert saved(lab.a).count(b"typed in Obsidian") == 1 and "typed in Obsidian" not in lab.published()


def test_projects_take_turns_to_be_checked(lab, app, brain, monkeypatch):
    monkeypatch.setattr(mirror, "CHECKED_PER_ROUND", 1)
    lab.a.project("code/site", {"a.md": note("a")})
    lab.a.sync()
    for name in ("app", "site"):
        (brain / "projects" / name / "a.md").unlink()
    for restored in (1, 2):
        lab.a.sync()
        assert len(list(brain.glob("projects/*/a.md"))) == restored


def test_a_name_moves_the_folder_on_every_device(lab, app, brain):
    lab.b.project("code/site", {"s.md": note("s")})
    lab.b.migrate(remote=lab.remote)
    for name in ("Shop", "SHOP"):
        name_project(lab.b.machine, str(lab.b.home / "code/app"), name)
        assert lab.a.sync().problems == ()
        assert sorted(os.listdir(brain / "projects")) == [name, "site"] and (brain / f"projects/{name}/a.md").exists()
    for key, name, cause in [("~/code/site", "shop", "has it"), ("~/code/site", "a/b", "Windows"), ("~/x", "x", "key")]:
        with pytest.raises(memsync.MemsyncError, match=cause):
            name_project(lab.a.machine, key, name)


def test_what_is_held_never_reaches_the_brain_but_is_on_the_front_page(lab, app, brain):
    app.append("a.md", f"{TOKEN}\n")
    put(lab.a.store / "global/me.md", note("me", f"{TOKEN}\n"))
    put(lab.a.store / f"global/{TOKEN}.md", "x\n")
    assert kinds(lab.a.sync()) == ["secret"] * 3
    assert TOKEN not in str(files(brain)) and "memsync allow" in text(brain / "BRAIN.md")


def test_an_overlap_is_on_the_front_page(lab, app, brain):
    theirs = lab.b.project("code/app")
    lab.b.migrate(remote=lab.remote)
    for project, fact in ((theirs, "Port 1.\n"), (app, "Port 2.\n")):
        project.write("a.md", note("a", fact))
        project.laptop.sync()
    assert "## Needs attention\n\n- [app/a.md](./projects/app/a.md)" in text(brain / "BRAIN.md")
    app.write("a.md", note("a", "Port 2.\n"))
    lab.a.sync()
    assert "Needs attention" not in text(brain / "BRAIN.md")


def test_global_notes_merge_both_ways_unadapted(lab, app, brain):
    lab.b.migrate(remote=lab.remote)
    put(lab.b.store / "global/me.md", note("me", "First.\nI use fish.\n"))
    lab.b.sync()
    put(brain / "global/me.md", note("me", "I use fish.\nSee [[more]].\n"))
    put(brain / "global/more.md", note("more"))
    assert "global/more.md" in [change.path for change in lab.a.status().uncommitted]
    assert not (lab.a.store / "global/more.md").exists()
    lab.settle()
    assert text(brain / "global/me.md") == note("me", "First.\nI use fish.\nSee [[more]].\n")
    assert files(brain / "global") == files(lab.b.store / "global") and "more.md" in text(brain / "global/MEMORY.md")
    (brain / "global/more.md").unlink()
    lab.settle()
    assert not (lab.b.store / "global/more.md").exists() and "more.md" not in text(brain / "global/MEMORY.md")
    (lab.b.store / "global/me.md").rename(lab.b.store / "global/i.md")
    lab.settle(lab.b, lab.a)
    assert set(files(brain / "global")) == {"i.md", "MEMORY.md"}


def test_a_secret_typed_in_the_brain_is_held_and_left_there(lab, app, brain):
    typed = {"me.md": note("me", f"I use fish.\n{TOKEN}\n"), "new.md": f"{TOKEN}\n"}
    for name, content in typed.items():
        put(brain / "global" / name, content)
    for _ in range(2):
        assert kinds(lab.a.sync()) == ["secret"] * 2
        assert {name: text(brain / "global" / name) for name in typed} == typed
    for name in typed:
        put(brain / "global" / name, note("me", "I use zsh.\n"))
    assert lab.a.sync().problems == () and TOKEN not in lab.published() + str(files(lab.a.store / "global"))


@pytest.mark.parametrize("wipe", [os.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("meant", [True, False])
def test_a_wiped_global_folder_is_held(lab, app, brain, wipe, meant):
    for path in (brain / "global").iterdir():
        wipe(path)
    assert kinds(lab.a.status()) == kinds(lab.a.sync()) == ["deletions"]
    put(brain / "global/new.md", note("new"))
    assert kinds(lab.a.sync()) == ["deletions"] and "fish" in text(lab.a.store / "global/me.md")
    assert (lab.a.sync(allow_deletes=True) if meant else refresh_brain(lab.a.machine)).problems == ()
    assert lab.a.sync().problems == () and files(brain / "global") == files(lab.a.store / "global")
    assert ("fish" in str(files(brain / "global"))) != meant


def test_a_vanished_global_folder_is_put_back(lab, app, brain):
    shutil.rmtree(brain / "global")
    assert kinds(lab.a.sync()) == ["brain"] and lab.a.sync().problems == ()
    assert "fish" in text(brain / "global/me.md")


@pytest.mark.parametrize("mount_point_stays", [True, False])
def test_an_unmounted_drive_holds_back_only_the_brain(lab, app, brain, mount_point_stays):
    brain.rename(away := lab.root / "away")
    if mount_point_stays:
        brain.mkdir()
    app.append("a.md", "While away.\n")
    assert kinds(lab.a.status()) == kinds(lab.a.sync()) == kinds(refresh_brain(lab.a.machine)) == ["brain"]
    assert "While away." in lab.published() and brain.exists() == mount_point_stays and not files(brain)
    with suppress(FileNotFoundError):
        brain.rmdir()
    away.rename(brain)
    assert lab.a.sync().problems == () and "While away." in text(brain / "projects/app/a.md")


@pytest.mark.parametrize("path", ["global/me.md", "projects/app/a.md"])
def test_an_evicted_file_is_reported_and_caught_up_later(lab, app, brain, path):
    file = brain / path
    file.rename(stub := file.with_name(f".{file.name}.icloud"))
    source = put(lab.a.store / path.replace("app", "code+app"), note("x", "Newer.\n"))
    (problem,) = lab.a.sync().problems
    assert "not downloaded" in problem.cause and source.exists() and not file.exists()
    stub.rename(file)
    report = lab.a.sync()
    assert report.problems + report.notices + report.committed == () and "Newer." in text(file)


def test_a_second_device_must_take_over(lab, app, brain):
    theirs = lab.b.project("code/app")
    lab.b.migrate(remote=lab.remote)
    app.write("late.md", note("late"))
    lab.a.sync()
    own, before = put(brain / "projects/app/mine.md", "my own\n"), files(brain)
    with pytest.raises(memsync.MemsyncError, match=r"'mac'.*--take-over"):
        refresh_brain(lab.b.machine, brain)
    assert files(brain) == before and lab.b.sync().problems == ()
    (theirs.memory / "late.md").unlink()
    theirs.append("a.md", "From b.\n")
    put(lab.b.store / "global/me.md", note("me", "I use zsh.\n"))
    report = refresh_brain(lab.b.machine, brain, take_over=True)
    assert report.problems + report.notices == () and own.exists() and not (brain / "projects/app/late.md").exists()
    assert "From b." in text(brain / "projects/app/a.md") and "fish" not in text(brain / "global/me.md")
    app.append("b.md", "From a.\n")
    assert kinds(lab.a.sync()) == ["brain"] and "From a." not in text(brain / "projects/app/b.md")
    assert refresh_brain(lab.a.machine, take_over=True).problems == ()
    assert "From a." in text(brain / "projects/app/b.md") and kinds(lab.b.sync()) == ["brain"]


def test_lost_local_state_needs_no_person(lab, app, brain):
    for name in ("local", "cache"):
        shutil.rmtree(lab.a.root / name)
    own = put(brain / "projects/app/mine.md", "my own\n")
    put(brain / "projects/app/c.md", "typed in Obsidian\n")
    put(brain / "global/me.md", note("me", "I use fish.\nAnd tmux.\n"))
    (app.memory / "b.md").unlink()
    app.append("a.md", "More.\n")
    assert lab.a.status().problems == ()
    report = lab.a.sync()
    assert report.problems == () and [notice.subject[-4:] for notice in report.notices] == ["c.md"]
    assert set(files(brain / "projects/app")) == {"a.md", "c.md", own.name, "MEMORY.md"}
    assert text(lab.a.store / "global/me.md") == note("me", "I use fish.\nAnd tmux.\n")


def test_a_mirror_that_outlives_its_store_is_saved(lab, brain):
    lab.a.project("code/app").memory.mkdir(parents=True)
    lab.a.migrate()
    put(lab.a.store / "projects/code+app/a.md", "the only copy\n")
    put(brain / "global/me.md", note("me"))
    refresh_brain(lab.a.machine, brain)
    shutil.rmtree(lab.a.store)
    assert "backed-up" in [notice.kind for notice in lab.a.sync().notices]
    assert b"the only copy" in saved(lab.a) and (lab.a.store / "global/me.md").exists()


def test_what_is_forgotten_leaves_the_brain_and_is_not_saved(lab, app, brain):
    theirs = lab.b.project("code/app")
    app.write("x.md", note("x", "regretted\n", "regretted"))
    lab.a.sync()
    lab.b.migrate(remote=lab.remote)
    lab.settle()
    (theirs.memory / "x.md").unlink()
    memsync.forget(lab.b.machine)
    assert lab.a.sync().problems == () and "regretted" not in str(files(brain)) + str(files(lab.a.root))


class Killed(BaseException):
    pass


@pytest.fixture
def killed_sync(lab, monkeypatch):
    """A round that dies after its nth rename in the Brain, `global/` or their records. Gives whether it did."""
    replace, left = os.replace, 0

    def counted(source, target):
        nonlocal left
        replace(source, target)
        if any(word in os.path.relpath(target, lab.root).lower() for word in ("brain", "bases", "global")):
            left -= 1
            if left == 0:
                raise Killed

    def run(step):
        nonlocal left
        left = step
        with suppress(Killed):
            lab.a.sync()
        died, left = left <= 0, -1
        return died

    monkeypatch.setattr(os, "replace", counted)
    return run


def test_a_killed_round_still_knows_its_own_files(lab, app, brain, killed_sync):
    for step in range(1, 50):
        app.write("new.md", f"New {step}.\n")
        app.append("a.md", "More.\n")
        died = killed_sync(step)
        (app.memory / "new.md").unlink()
        app.append("a.md", f"Later {step}.\n")
        report = lab.a.sync()
        assert report.problems + report.notices == () and f"Later {step}." in text(brain / "projects/app/a.md")
        assert set(files(brain / "projects/app")) == set(app.files())
        if not died:
            break
    assert 3 < step < 49


@pytest.mark.parametrize("side", [0, 1])
def test_a_killed_round_doubles_nothing_in_a_global_note(lab, app, brain, killed_sync, side):
    sides = (brain / "global/me.md", lab.a.store / "global/me.md")
    for step in range(1, 50):
        put(sides[side], note("me", f"First {step}.\n"))
        died = killed_sync(step)
        put(sides[side], note("me", f"Second {step}.\n"))
        assert lab.a.sync().problems == () and set(map(text, sides)) == {note("me", f"Second {step}.\n")}
        if not died:
            break
    assert 3 < step < 49


@pytest.mark.parametrize("place", [".memsync/store/Brain", ".memsync", "", ".claude/projects/x", ".claude.json"])
def test_a_bad_place_is_refused(lab, place):
    lab.a.project("code/app", {"a.md": note("a")})
    lab.a.migrate()
    before = set(files(lab.a.home))
    with pytest.raises(memsync.MemsyncError, match=r"inside|around|a file"):
        refresh_brain(lab.a.machine, lab.a.home / place)
    assert set(files(lab.a.home)) == before and lab.a.sync().problems == ()


@posix_only
@pytest.mark.parametrize(("link", "target"), [("projects", "projects"), ("projects/app", "projects/code+app")])
def test_a_symlink_never_leads_the_mirror_into_the_store(lab, app, brain, link, target):
    shutil.rmtree(brain / link)
    (brain / link).symlink_to(lab.a.store / target)
    app.append("a.md", "More.\n")
    before = files(lab.a.store / "projects")
    assert len(lab.a.sync().problems) == 1 and files(lab.a.store / "projects") == before


def test_promote_copies_and_never_replaces(lab):
    ours, _ = lab.pair({"pnpm.md": note("pnpm", "Use pnpm.\n")})
    other = lab.a.project("code/site", {"pnpm.md": note("pnpm", "Never npm.\n")})
    assert promote(lab.a.machine, ours.memory / "pnpm.md").path == "global/pnpm.md"
    lab.b.sync()
    assert text(lab.b.store / "global/pnpm.md") == ours.read("pnpm.md")
    assert "pnpm.md" in text(lab.b.store / "global/MEMORY.md")
    assert promote(lab.a.machine, ours.memory / "pnpm.md").committed == ()
    assert [notice.kind for notice in promote(lab.a.machine, other.memory / "pnpm.md").notices] == ["merged"]
    assert {"Use pnpm.", "Never npm."} <= set(text(lab.a.store / "global/pnpm.md").splitlines())
    for path in (ours.path, ours.memory / "MEMORY.md", ours.memory / "no.md", lab.a.store / "global/pnpm.md"):
        with pytest.raises(memsync.MemsyncError):
            promote(lab.a.machine, path)


def test_the_commands(lab, brain):
    project = lab.a.project("code/app", {"a.md": note("a")})
    lab.a.migrate()
    assert "memsync brain DIR" in lab.a.run("brain", code=FAILED)
    assert "BRAIN.md" in lab.a.run("brain", brain)
    assert "projects/Shop" in lab.a.run("name", "~/code/app", "Shop")
    assert "global/a.md" in lab.a.run("promote", project.memory / "a.md")
    assert {"global/a.md", "projects/Shop/a.md", "All notes.base"} <= set(files(brain))
    shutil.rmtree(brain)
    assert "Mount its drive" in lab.a.run("brain", code=PARTIAL)


@pytest.mark.parametrize("then", ["an edit arrives", "they are put back"])
def test_a_wiped_global_folder_does_not_cost_the_index(lab, brain, app, then):
    put(lab.a.store / "global/MEMORY.md", "Never deploy on Friday.\n\n- [me](me.md) — mine\n")
    lab.join()
    (brain / "global/me.md").unlink()
    put(brain / "global/MEMORY.md", "Ask first.\n")
    assert kinds(lab.a.sync()) == ["deletions"]
    if then == "an edit arrives":
        put(lab.b.store / "global/me.md", note("me", "I use zsh.\n"))
        lab.b.sync()
        lab.a.sync()
    else:
        refresh_brain(lab.a.machine)
    lab.settle()
    assert files(brain / "global") == files(lab.b.store / "global")
    assert all(text in (brain / "global/MEMORY.md").read_bytes() for text in (b"Friday", b"mine", b"Ask first"))


def test_global_notes_come_back_from_the_brain_when_the_store_is_lost(lab, brain, any_age):
    lab.a.migrate()
    put(lab.a.store / "global/me.md", note("me"))
    refresh_brain(lab.a.machine, brain)
    lab.settle(lab.a)
    lab.a.store.rename(lab.root / "lost")
    lab.a.sync()
    assert (lab.a.store / "global/me.md").read_text() == note("me")


def test_a_line_added_to_last_backup_is_saved(lab, app, brain):
    put(brain / "last-backup.txt", text(brain / "last-backup.txt") + "typed by hand\n")
    lab.a.sync()
    app.append("a.md", "More.\n")
    lab.a.sync()
    assert "typed by hand" not in text(brain / "last-backup.txt") and saved(lab.a).count(b"typed by hand") == 1


def test_a_persons_front_page_outlives_the_records(lab, brain):
    lab.a.migrate()
    own = put(brain / "BRAIN.md", "my own\n")
    refresh_brain(lab.a.machine, brain)
    shutil.rmtree(lab.a.root / "local")
    assert kinds(lab.a.sync()) == ["skipped"] and text(own) == "my own\n"
    lab.b.migrate()
    assert kinds(refresh_brain(lab.b.machine, brain, take_over=True)) == ["skipped"] and text(own) == "my own\n"


@pytest.mark.parametrize("offline", [False, True], ids=["online", "offline at first"])
def test_the_mirror_is_recognised_after_local_state_and_history_are_both_lost(lab, app, brain, offline):
    lab.a.sync()
    for lost in ("local", "store/.git"):
        (lab.a.root / lost).rename(lab.root / os.path.basename(lost))
    app.append("a.md", "More.\n")
    put(brain / "global/new.md", note("new"))
    if offline:
        away = lab.remote.rename(lab.root / "away")
        lab.a.sync()
        away.rename(lab.remote)
    lab.settle(lab.a)
    assert "More." in text(brain / "projects/app/a.md") and "about new" in lab.published()


def test_the_brain_stops_waiting_for_lost_history_once_there_is_no_remote(lab, app, brain):
    lab.a.sync()
    for lost in (lab.a.root / "local", lab.a.store / ".git", lab.remote):
        lost.rename(lab.root / f"lost-{lost.name}")
    lab.a.sync()
    config = lab.a.root / "config.toml"
    put(config, "".join(line for line in text(config).splitlines(True) if not line.startswith("remote")))
    app.append("a.md", "More.\n")
    lab.a.sync()
    assert "More." in text(brain / "projects/app/a.md")
