"""What is different on Windows, and on any disk that ignores case."""

import json
import os
import threading
import time
import uuid
from pathlib import Path

import pytest

import memsync
from memsync.disk.cache import Cache
from memsync.disk.disk import Disk
from memsync.disk.names import windows_refuses
from memsync.keys.names import folder_name, is_valid, natural_key
from memsync.layout import Layout
from memsync.notes.blob import Blob
from tests.support.lab import Laptop, files, init_repository, kinds, note, put

REQUESTS = os.environ.get("MEMSYNC_LINUX_DEVICE")
windows_only = pytest.mark.skipif(os.name != "nt", reason="needs Windows")


@pytest.fixture
def blind(tmp_path):
    """A folder on a disk that ignores case."""
    put(tmp_path / "probe", "")
    if not (tmp_path / "PROBE").exists():
        pytest.skip("needs a disk that ignores case")
    return tmp_path / "notes"


def reconcile(folder, before, after):
    return Disk(Cache(str(folder.parent / "cache")), time.time).reconcile(str(folder), before, after)


def blobs(*names):
    return {name: Blob.of(name.lower().encode()) for name in names}


@pytest.mark.parametrize(
    "path", ["aux.md", "sub/COM1", "nul .md", "a:b.md", "what?.md", "a\\b.md", "dot./n.md", "end "]
)
def test_names_that_windows_cannot_hold(path):
    assert windows_refuses(path) and not windows_refuses("auxiliary/com10 notes.md")


@pytest.mark.parametrize(("old", "new"), [("n.md", "N.md"), ("sub/n.md", "Sub/N.md")])
def test_a_rename_that_changes_only_case(blind, old, new):
    reconcile(blind, {}, blobs(old))
    assert reconcile(blind, blobs(old), blobs(new)).behind == {}
    assert files(blind) == {new: old.encode()}


@pytest.mark.parametrize(("first", "twin"), [("n.md", "N.md"), ("sub/a.md", "Sub/b.md")])
def test_a_case_twin_is_skipped(blind, first, twin):
    reconcile(blind, {}, blobs(first))
    outcome = reconcile(blind, blobs(first), {**blobs(first), twin: Blob.of(b"twin")})
    assert list(outcome.behind) == [twin] and files(blind) == {first: first.encode()}


@windows_only
@pytest.mark.parametrize(
    ("path", "key"),
    [
        (r"C:\Users\Zoë Kim\code\app", "~/code/app"),
        (r"c:\users\zoë kim\code\app", "~/code/app"),
        (r"C:\Users\Zoë Kim", "~"),
        (r"C:\Users\Zoë Kimura\app", "C:/Users/Zoë Kimura/app"),
        (r"d:\src\app", "d:/src/app"),
        (r"\\nas\share\app", "//nas/share/app"),
        (r"\\wsl.localhost\Ubuntu\home\kim\app", "//wsl.localhost/Ubuntu/home/kim/app"),
    ],
)
def test_keys_of_windows_paths(path, key):
    layout = Layout(memsync.Machine(home=r"C:\Users\Zoë Kim", name="pc"))
    assert natural_key(layout.shorten(path), None) == key and is_valid(key)
    assert layout.expand(key).lower() == path.lower() and folder_name(key) == folder_name(key.upper())


@windows_only
def test_a_drive_letter_in_either_case_and_a_home_with_spaces(lab):
    pc = Laptop(lab.root / "pc/Zoë Kim", "pc")
    app = pc.project("code/app", {"n.md": note("n")}, used=False)
    lower = app.native.parent.name[0].lower() + app.native.parent.name[1:]
    app.native.parent.rename(app.native.parent.with_name(lower))
    put(pc.home / ".claude.json", json.dumps({"projects": {"c" + app.path.as_posix()[1:]: {}}}))
    assert [project.key for project in pc.migrate().projects] == ["~/code/app"]
    assert json.loads(app.settings.read_text()) == {"autoMemoryDirectory": "~/.memsync/store/projects/code+app"}


@windows_only
def test_a_file_held_open_is_waited_for_briefly_and_then_left_for_the_next_round(lab):
    ours, theirs = lab.pair({"n.md": "<base>\n"})
    theirs.append("n.md", "<theirs>\n")
    lab.b.sync()
    with open(ours.memory / "n.md", "ab") as file:
        assert kinds(lab.a.sync()) == ["skipped"]
        file.write(b"<ours>\n")
        threading.Timer(0.2, file.close).start()
        lab.a.sync()
    lab.settle()
    assert theirs.read("n.md") == "<base>\n<ours>\n<theirs>\n"


def test_output_survives_a_cp1252_pipe(lab):
    lab.a.project("仕事", {"日報.md": note("日報")})
    lab.a.env["PYTHONIOENCODING"] = "cp1252"
    assert "\\u4ed5\\u4e8b" in lab.a.run("migrate")
    assert json.loads(lab.a.run("status", "--json"))["projects"][0]["key"] == "~/仕事"


def on_linux(home, *arguments):
    """Run Linux's Python, outside Wine, and return what it printed."""
    request = Path(f"Z:{REQUESTS}/{uuid.uuid4().hex}.request")
    put(request.with_suffix(".new"), json.dumps({"home": home, "arguments": arguments})).rename(request)
    deadline = time.monotonic() + 60
    while not request.with_suffix(".reply").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    code, output = json.loads(request.with_suffix(".reply").read_text())
    assert code == 0, output
    return output


@pytest.mark.skipif(not REQUESTS, reason="needs a Linux device beside a Windows one: tests/wine.sh")
def test_a_windows_device_and_a_linux_device_converge(lab):
    shared = f"{REQUESTS}/{uuid.uuid4().hex}"  # Wine shows Linux's disk as Z:.
    remote, home = init_repository(Path(f"Z:{shared}/remote.git"), bare=True), f"{shared}/home"
    init_repository(Path(f"Z:{home}/code/app/.git"), bare=False)
    folder = ".memsync/store/projects/code+app"

    def linux(script):
        prelude = (
            f"import os, pathlib; os.makedirs('{folder}', exist_ok=True); os.chdir('{folder}'); P = pathlib.Path\n"
        )
        return on_linux(home, "-c", prelude + script)

    def linux_files():
        found = json.loads(
            linux("import json; print(json.dumps({p.name: p.read_bytes().hex() for p in P().iterdir()}))")
        )
        return {name: bytes.fromhex(data) for name, data in found.items()}

    crlf = ("\ufeff" + note("n", "Café, 日本語.\n")).replace("\n", "\r\n")
    ours = lab.a.project("code/app", {"n.md": crlf, "old.md": "old\n"})
    assert lab.a.migrate(remote=remote).complete
    on_linux(home, "-m", "memsync", "migrate", "--remote", f"{shared}/remote.git")
    assert linux_files() == ours.files() and ours.read("n.md") == crlf

    ours.append("n.md", "From Windows.\r\n")
    linux("open('n.md', 'a').write('From Linux.\\n'); os.rename('old.md', 'OLD.md')")
    linux("[P(name).write_text(name) for name in ('aux.md', 'a:b.md', 'twin.md', 'TWIN.md')]")
    on_linux(home, "-m", "memsync", "sync")
    for _ in range(2):
        assert kinds(lab.a.sync()) == ["skipped"] * 3
        on_linux(home, "-m", "memsync", "sync")
    theirs = linux_files()
    assert {name: theirs[name] for name in ours.files()} == ours.files() and "OLD.md" in ours.files()
    assert theirs.keys() - ours.files().keys() == {"aux.md", "a:b.md", "twin.md"}
    assert [ours.read("n.md").count(text) for text in ("From Windows.", "From Linux.", "日本語")] == [1, 1, 1]
