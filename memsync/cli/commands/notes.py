"""`ls` and `show`."""

import os

import click

import memsync
from memsync.cli.environment import machine_for
from memsync.cli.output import DONE, in_this_store, say, say_json, show_table
from memsync.cli.parameters import JSON, complete_key, complete_note
from memsync.store.trees import GLOBAL, split


def _row(project: "memsync.ListedProject") -> tuple[str, str, str]:
    """A project that is listed with no note has its memory in other files, usually its index."""
    notes = str(project.notes) if project.notes or not project.key else "index only"
    return project.name, notes, project.key or "every project"


@click.command()
@click.argument("project", required=False, shell_complete=complete_key)
@JSON
def ls(project: str | None, as_json: bool) -> int:
    """List the projects, or the notes of one.

    \b
    Examples:
      memsync ls
      memsync ls app
      memsync ls global
    """
    machine = machine_for(os.curdir if project is None or project.rstrip("/") == GLOBAL else project)
    if as_json:
        say_json(memsync.list_projects(machine) if project is None else memsync.list_notes(machine, project))
    elif project is None:
        rows = map(_row, memsync.list_projects(machine))
        show_table(("Name", "Notes", "Project"), rows)
    elif notes := memsync.list_notes(machine, project):
        show_table(("Note", "Description"), ((split(note.path)[1], note.description) for note in notes))
    else:
        say(in_this_store("It has no notes. `memsync show PROJECT` prints its index, if it has one."))
    return DONE


@click.command()
@click.argument("note", type=click.Path(readable=False), shell_complete=complete_note)
def show(note: str) -> int:
    """Print a note, or a project's index.

    \b
    Examples:
      memsync show db
      memsync show app/db.md
    """
    say(memsync.read_note(machine_for(note), note).replace("\r\n", "\n").removesuffix("\n"))
    return DONE
