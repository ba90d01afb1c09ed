"""What happens around each guide's commands: who types them, and what Claude wrote in between.

A scene is named after its page, and runs every block of that page, in order.
"""

import json
import shutil

import memsync
from tests.garden.test_garden import ADD, MONDAYS, Model
from tests.manual.reader import REMOTE
from tests.support.lab import TOKEN, init_repository, note, objects_text, put

APP = "git@example.com:me/app.git"
NOTES = {
    "db.md": note("db", "Postgres listens on 5433.\n", "the staging database"),
    "deploy.md": note("deploy", "Deploy on Fridays.\n", "how we deploy"),
}


def in_step(reader, remote=REMOTE, *, encrypt=False):
    """A laptop and a desktop, and their checkouts of one project."""
    laptop, desktop = reader.laptop("laptop"), reader.laptop("desktop")
    ours, theirs = laptop.project("code/app", NOTES, APP), desktop.project("code/app", origin=APP)
    assert laptop.migrate(remote=remote, encrypt=encrypt).complete
    assert desktop.migrate(remote=remote, key=memsync.get_key(laptop.machine) if encrypt else None).complete
    laptop.sync()
    return laptop, desktop, ours, theirs


def readme(reader):
    laptop, desktop = reader.laptop("laptop"), reader.laptop("desktop")
    ours, theirs = laptop.project("code/app", NOTES, APP), desktop.project("src/app", origin=APP)
    laptop.migrate(remote=REMOTE), desktop.migrate(remote=REMOTE), laptop.sync()
    ours.append("db.md", "Run migrations with `make migrate`.\n")
    theirs.append("db.md", "Staging is reset on Mondays.\n")
    reader.follows(laptop, "sync")
    reader.follows(desktop, "sync")
    laptop.project("clients/acme", {"terms.md": note("terms", "under-nda\n")})
    reader.follows(laptop, "ignore")
    assert laptop.sync().complete and "under-nda" not in objects_text(reader.remote)


def first_machines(reader):
    laptop, desktop = reader.laptop("laptop"), reader.laptop("desktop")
    laptop.project("clients/acme", {"terms.md": note("terms")})
    laptop.project("code/app", NOTES, APP)
    laptop.project("code/blog", {"drafts.md": note("drafts")})
    desktop.project("src/app", {"use-pnpm.md": note("use-pnpm", kind="feedback")}, APP)
    reader.follows(laptop, "migrate", typed=["~/clients", "y"])
    reader.follows(laptop, "install")
    for start in ("migrate", "status", "search", "promote"):
        reader.follows(desktop, start)


def garden(reader):
    laptop, _, ours, _ = in_step(reader)
    Model(laptop).answers(ADD, MONDAYS)
    said = ours.transcript("We use pnpm, and deploy on Mondays now.")
    said.rename(said.with_stem("5b1f0c52-7e0a-4c1d-9a44-3f6d2b8e71c9"))
    for start in ("--dry-run", "garden", "undo", "install"):
        reader.follows(laptop, start)


def something_is_wrong(reader):
    drive = init_repository(reader.root / "media/usb/memory.git", bare=True)
    laptop, desktop, ours, theirs = in_step(reader, drive)
    memsync.install(laptop.machine)
    put(laptop.claude / "settings.json", "{}")
    reader.follows(laptop, "doctor")

    away = drive.rename(reader.root / "away")
    ours.append("db.md", "Staging is reset on Mondays.\n")
    reader.follows(laptop, "sync")
    away.rename(drive)
    laptop.sync()

    ours.append("deploy.md", f"The tests use the made-up token {TOKEN}.\n")
    reader.follows(laptop, "sync")
    reader.follows(laptop, "allow")

    desktop.sync()
    ours.write("db.md", ours.read("db.md").replace("5433", "6432"))
    theirs.write("db.md", theirs.read("db.md").replace("5433", "5434"))
    desktop.sync(), laptop.sync()
    reader.follows(laptop, "review")


def undo(reader):
    laptop, desktop, ours, theirs = in_step(reader)

    def from_the_desktop(name, text):
        desktop.sync()
        theirs.write(name, text)
        desktop.sync(), laptop.sync()

    from_the_desktop("deploy.md", NOTES["deploy.md"].replace("Deploy on Fridays.", "TODO"))
    reader.follows(laptop, "log")
    reader.follows(laptop, "undo")
    assert ours.read("deploy.md") == NOTES["deploy.md"]

    from_the_desktop("db.md", ours.read("db.md").replace("5433", "80"))
    from_the_desktop("db.md", ours.read("db.md") + "Staging is reset on Mondays.\n")
    reader.follows(laptop, "log")

    (ours.memory / "deploy.md").unlink()
    laptop.sync()
    reader.follows(laptop, "restore")

    shutil.rmtree(ours.memory)
    reader.follows(laptop, "sync")
    assert ours.notes() == set(NOTES)


def across_projects(reader):
    laptop = reader.laptop("laptop")
    rules = {
        "app": ("ask-first", "Ask before pushing to main"),
        "blog": ("no-push", "Never push to main unless you ask"),
    }
    for project, (name, rule) in rules.items():
        taught = {f"{name}.md": note(name, "Open a pull request, and wait.\n", rule, kind="feedback")}
        laptop.project(f"code/{project}", {**taught, **(NOTES if project == "app" else {})})
    laptop.migrate(remote=REMOTE)
    reader.follows(laptop, "ls")
    reader.follows(laptop, "review")
    assert not memsync.review(laptop.machine).repeated


def obsidian(reader):
    laptop, desktop, _, theirs = in_step(reader)
    (laptop.home / "Vault").mkdir()
    for start in ("brain", "name", "--two-way"):
        reader.follows(laptop, start)
    page = laptop.home / "Vault/Brain/projects/Billing API/db.md"
    put(page, page.read_text().replace("5433", "6432"))
    reader.follows(laptop, "sync")
    desktop.sync()
    assert theirs.read("db.md") == NOTES["db.md"].replace("5433", "6432")


def leaving(reader):
    laptop, _, ours, _ = in_step(reader)
    memsync.install(laptop.machine)
    reader.follows(laptop, "uninstall")
    reader.follows(laptop, "cp")
    assert not laptop.root.exists() and ours.notes() == set(NOTES)


def client_work(reader):
    billing, tps = "git@example.com:acme/billing.git", "git@example.com:initech/tps.git"

    def personal(name, notes):
        laptop = reader.laptop(name)
        laptop.project("clients/initech", {"terms.md": note("terms")}, tps)
        laptop.project("code/blog", {"drafts.md": note("drafts")} if name == "laptop" else {})
        return laptop, laptop.project("code/billing", notes, billing)

    laptop, _ = personal("laptop", {"invoices.md": note("invoices")})
    reader.follows(laptop, "ignore")
    laptop.project("scratch/fix", {"fix.md": note("fix")}, tps)
    laptop.sync()
    reader.follows(laptop, "status")
    reader.follows(laptop, "--store work migrate")
    reader.follows(laptop, "sync")

    work = reader.laptop("work")
    work.project("private/diary", {"day.md": note("day")})
    work.project("src/billing", {"tax.md": note("tax")}, billing)
    reader.follows(work, "--store work migrate")
    reader.follows(laptop, "purge")
    reader.follows(laptop, "git", inside=reader.remote)
    reader.follows(personal("new", {"refunds.md": note("refunds")})[0], "migrate")


def containers(reader):
    in_step(reader)
    box = reader.laptop("box")
    box.project(reader.root / "workspaces/app", origin=APP, used=False)
    reader.follows(box, "export")


def hand_over_the_key(giver, taker):
    shutil.copy(giver.home / "key.txt", taker.home)


def encryption(reader):
    first, second = reader.laptop("first"), reader.laptop("second")
    first.project("code/app", NOTES), second.project("code/app")
    reader.follows(first, "--encrypt")
    hand_over_the_key(first, second)
    reader.follows(second, "--key")

    reader.start_again()
    laptop, desktop, *_ = in_step(reader)
    reader.follows(laptop, "encrypt")
    hand_over_the_key(laptop, desktop)
    reader.follows(desktop, "sync")


def handoff(reader):
    laptop, desktop, ours, theirs = in_step(reader, encrypt=True)
    (desktop.home / "src").mkdir()
    theirs.path.rename(desktop.home / "src/app")
    ours.transcript("Move the login to passkeys")
    reader.follows(laptop, "cd")
    reader.follows(desktop, "cd")
    reader.follows(desktop, "--withdraw")


def lost_laptop(reader):
    laptop, desktop, _, theirs = in_step(reader, encrypt=True)
    third = reader.laptop("studio")
    third.migrate(remote=REMOTE, key=memsync.get_key(laptop.machine))
    theirs.append("db.md", "Staging is reset on Mondays.\n")
    desktop.sync()
    reader.follows(desktop, "--new-key")
    hand_over_the_key(desktop, third)
    reader.follows(third, "key")
    reader.follows(desktop, "devices")


def set_up(reader):
    laptop, desktop, *_ = in_step(reader)
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "~/.claude/scripts/gate.sh"}]}]}
    put(laptop.claude / "CLAUDE.md", "Answer briefly.\n@TOOLS.md\n")
    put(laptop.claude / "TOOLS.md", "Search with rg.\n")
    put(laptop.claude / "settings.json", json.dumps({"theme": "dark", "hooks": hooks}))
    gate = put(laptop.claude / "scripts/gate.sh", "#!/bin/sh\nmake lint\n")
    for name in ("deploy", *range(99)):
        put(laptop.claude / f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Do it\n---\nCarefully.\n")
    for script in (gate, put(laptop.claude / "skills/deploy/go.sh", "make release\n" * 120)):
        script.chmod(0o755)
    reader.follows(laptop, "carry")
    reader.follows(desktop, "carry", typed=["a"])

    put(gate, "#!/bin/sh\nmake lint test\n")
    laptop.sync(), desktop.sync()
    reader.follows(desktop, "review")
    assert (desktop.claude / "scripts/gate.sh").read_text() == gate.read_text()
