"""The reference says what the program does. Each page's part below `MARK` is generated."""

import inspect
import json
import re
import textwrap

import click
import pytest

import memsync
from memsync.cli.app import JOBS, app
from memsync.config import Config
from memsync.problems import KINDS, TRAITS
from tests.manual import pages
from tests.support.lab import REPOSITORY

REFERENCE = REPOSITORY / "docs/reference"
MARK = "<!-- The rest is generated from the program: see CONTRIBUTING.md. -->\n"


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _command(root, name):
    """A command's help, without its examples."""
    command = app.get_command(root, name)
    context = click.Context(command, root, name)
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"### `{' '.join([name, *arguments])}`"
    prose = [part for part in inspect.cleandoc(command.help).split("\n\n") if not part.startswith("\b")]
    yield " ".join(" ".join(prose).split())
    if options := command.get_help(context).partition("\nOptions:\n")[2]:
        yield f"```text\n{textwrap.dedent(options)}\n```"


def commands():
    root = click.Context(app, info_name="memsync", terminal_width=100, help_option_names=[])
    for job, names in {**JOBS, "For Claude Code": ["hook"]}.items():
        yield f"## {job}"
        for name in names:
            yield from _command(root, name)


def settings():
    described = re.findall(r"((?:    # .*\n)+)    (\w+): ", inspect.getsource(Config))
    comments = {name: " ".join(re.findall("# (.*)", lines)) for lines, name in described}
    rows = [[f"`{name}`", f"`{json.dumps(value)}`", comments[name]] for name, value in Config._field_defaults.items()]
    yield table(["Setting", "Default", "Meaning"], rows)


def _bare(signature):
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return signature.replace(parameters=parameters, return_annotation=signature.empty)


def _described(thing):
    """The first paragraph of a docstring."""
    return " ".join(inspect.getdoc(thing).partition("\n\n")[0].split())


def library():
    functions, types = [], []
    for name in memsync.__all__:
        thing = getattr(memsync, name)
        if isinstance(thing, type):
            bases = [f", a `{base.__name__}`" for base in thing.__bases__ if base.__name__ in memsync.__all__]
            fields = [f"`{field}`" for field in inspect.get_annotations(thing) if not field.startswith("_")]
            has = f", with {', '.join(fields)}" if fields else ""
            types.append(f"- `{name}`{''.join(bases)}{has}. {_described(thing)}")
        else:
            signature = inspect.signature(thing)
            returns = re.sub(r"\w+\.|'", "", inspect.formatannotation(signature.return_annotation))
            functions.append(f"- `{name}{_bare(signature)} -> {returns}`. {_described(thing)}")
    yield "## Functions"
    yield "\n".join(functions)
    yield "## Types"
    yield "\n".join(types)


def status():
    yield table(["Meaning", "Kinds"], ([meaning, f"`{kinds}`"] for meaning, _, kinds in KINDS))


def test_every_kind_of_problem_is_in_the_table():
    source = "".join(map(pages.read, (REPOSITORY / "memsync").rglob("*.py")))
    used = set(re.findall(r'(?:Problem|Fault|problem|[a-z]Error)\(\s*"([a-z-]+)",', source))
    assert len(used) > 100 and used <= TRAITS.keys()


@pytest.mark.parametrize("generate", [commands, settings, library, status])
def test_a_generated_page_is_current(generate):
    page = REFERENCE / f"{generate.__name__}.md"
    written, mark, _ = pages.read(page).partition(MARK)
    current = written + mark + "\n" + "\n\n".join(generate()) + "\n"
    if pages.REWRITE:
        pages.write(page, current)
    assert pages.read(page) == current, pages.HOW_TO_REWRITE


def test_every_variable_is_described():
    source = "".join(map(pages.read, (REPOSITORY / "memsync").rglob("*.py")))
    described = re.findall(r"^\| `(MEMSYNC_\w+)`", pages.read(REFERENCE / "settings.md"), re.M)
    assert set(re.findall(r"\bMEMSYNC_[A-Z_]+", source)) == set(described)


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix())
def test_every_command_and_option_that_a_page_names_exists(page):
    known = {name: app.get_command(None, name) for name in app.list_commands(None)}
    for name, rest in re.findall(r"`memsync (?:--store \w+ )?([a-z]+)([^`]*)`", pages.read(page)):
        assert name in known
        flags = {flag for option in known[name].params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= {*flags, "--help"}, name
