"""The Dev Container feature and the dotfiles script, run in a scratch prefix and home as a build and a start would.

The last test really installs, with DEVCONTAINER_BIN, the reference tool, and MEMSYNC_WHEELS, a folder of memsync's
dependencies. The others have a stand-in for pip. `tests/feature.sh` sets both, and so runs the slower cases too.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

import memsync
from tests.support import servers
from tests.support.client import converse, needs_client
from tests.support.containers import ORIGIN, container
from tests.support.installed import eventually, program
from tests.support.lab import REPOSITORY, SYSTEM_PATH, Lab, Project, files, note, posix_only, put

pytestmark = posix_only

FEATURE = REPOSITORY / "install/devcontainer/memsync"
DEVCONTAINER, WHEELS = os.environ.get("DEVCONTAINER_BIN"), os.environ.get("MEMSYNC_WHEELS")
needs_tools = pytest.mark.skipif(not (DEVCONTAINER and WHEELS), reason="needs DEVCONTAINER_BIN and MEMSYNC_WHEELS")
# What the specification allows of the properties that a feature like this one might have.
PROPERTIES = {
    **dict.fromkeys(("id", "version", "name", "description", "documentationURL", "licenseURL", "entrypoint"), str),
    **dict.fromkeys(("options", "containerEnv", "customizations"), dict),
    **dict.fromkeys(("installsAfter", "mounts"), list),
    **dict.fromkeys(
        ("onCreateCommand", "postCreateCommand", "postStartCommand", "postAttachCommand"), str | list | dict
    ),
}
OPTION_TYPES = {"string": str, "boolean": bool}


def faults_of(manifest, folder="memsync"):
    """The reference tool passes a misspelt property and a bad option, which the specification does not."""
    faults = [name for name, value in manifest.items() if not isinstance(value, PROPERTIES.get(name, ()))]
    faults += ["id"] * (manifest.get("id") != folder)
    faults += ["version"] * (not re.fullmatch(r"\d+\.\d+\.\d+", manifest.get("version", "")))
    for name, option in manifest.get("options", {}).items():
        choices = option.keys() - {"type", "default", "description"}
        allowed = [set(), {"enum"}, {"proposals"}] if option.get("type") == "string" else [set()]
        if choices not in allowed or not isinstance(option.get("default"), OPTION_TYPES.get(option.get("type"), ())):
            faults.append(name)
    return faults


def manifest_in(folder):
    return json.loads((folder / "devcontainer-feature.json").read_text())


def test_the_manifest_keeps_the_specifications_rules():
    manifest = manifest_in(FEATURE)
    assert faults_of(manifest, FEATURE.name) == [] and manifest["version"] == memsync.__version__
    assert faults_of(manifest | {"postStartComand": "true", "version": "1"}) == ["postStartComand", "version"]
    assert faults_of(manifest | {"options": {"x": {"type": "text", "default": ""}}}) == ["x"]


def run(command, env, cwd, **options):
    done = subprocess.run(
        command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300, **options
    )
    return done.returncode, done.stdout + done.stderr


class Image:
    """A prefix that stands for /usr/local. Its package manager only records what it is asked."""

    def __init__(self, lab, *, real=False):
        self.prefix, self.builder = lab.root / "usr local", lab.laptop("builder")
        program(self.builder, "apt-get", "exit 1")
        program(self.builder, "sudo", 'shift; exec "$@"')
        self.env = {**self.builder.env, "PATH": f"{self.builder.bin}:{SYSTEM_PATH}", "PYTHON": sys.executable}
        self.env["MEMSYNC_PREFIX"] = str(self.prefix)
        if real:  # With the system's Python where there is one, which every user may run.
            self.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS, "PYTHON": "/usr/bin/python3"}
        else:
            self._stand_in_for_pip()

    def _stand_in_for_pip(self):
        """An environment that already has this checkout, and a pip that does nothing."""
        venv = self.prefix / "share/memsync/venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        packages = next(venv.glob("lib/*/site-packages"))
        put(packages / "checkout.pth", "\n".join([str(REPOSITORY), *filter(os.path.isabs, sys.path)]))
        put(packages / "pip.py", "")

    def build(self, feature=FEATURE, **options):
        env = self.env | {name.upper(): str(value) for name, value in options.items()}
        return run([feature / "install.sh"], env, feature)

    def start(self, box, project, **options):
        command = manifest_in(FEATURE)["postStartCommand"].replace("/usr/local", shlex.quote(str(self.prefix)))
        code, output = run(["/bin/sh", "-c", command], box.env | {"PATH": SYSTEM_PATH}, project.path, **options)
        assert code == 0 and "Traceback" not in output, output
        return output


def hosted(lab):
    project = lab.a.project("code/app", {"n.md": note("n", description="known-on-the-host")}, ORIGIN)
    lab.join(lab.a)
    return project


def has_hooks(box):
    return "hook start" in (box.claude / "settings.json").read_text()


def test_a_build_touches_no_home_and_a_start_brings_the_notes(lab):
    host, image = hosted(lab), Image(lab)
    lab.remote.rename(remote := lab.root / "it's $(touch pwned) `x`.git")
    assert image.build(remote=remote)[0] == 0 and not files(image.builder.home)
    inside, before = (
        Project(box := container(lab, volume=lab.root / "volume", remote=False), host.path),
        files(host.path),
    )
    put(host.path / "json.py", "raise SystemExit('the project got in')")
    box.env |= {"PYTHONPATH": str(host.path), "MEMSYNC_REMOTE": str(lab.root / "meant-for-another-store.git")}
    for _ in range(2):
        image.start(box, inside)
    (host.path / "json.py").unlink()
    assert "n.md" in inside.notes() and has_hooks(box) and files(host.path) == before
    assert str(host.path) not in (box.root / "launcher").read_text()


@pytest.mark.parametrize(
    "fault",
    ["bad key", *(pytest.param(f, marks=needs_tools) for f in ("no remote", "bad address", "refused", "silent"))],
)
def test_no_trouble_with_the_remote_fails_the_start(lab, fault):
    host, image = hosted(lab), Image(lab)
    image.build()
    inside = Project(box := container(lab, remote=False), host.path)
    inside.write("early.md", "kept\n")
    with socket.create_server((servers.HOST, 0)) as silent:
        ports = {"silent": silent.getsockname()[1], "refused": servers.free_port()}
        address = f"git://{servers.HOST}:{ports[fault]}/memory.git" if fault in ports else "not an address"
        box.env |= {"MEMSYNC_REMOTE": "" if fault == "no remote" else address, "MEMSYNC_TIMEOUT": "0.3"}
        if fault == "bad key":
            box.env |= {"MEMSYNC_REMOTE": str(lab.remote), "MEMSYNC_KEY": "cut short"}
        assert ("MEMSYNC_KEY" if fault == "bad key" else "remote") in image.start(box, inside)
        reply = box.run("hook", "start", stdin=json.dumps({"cwd": str(inside.path)}))
    assert has_hooks(box) and inside.read("early.md") == "kept\n" and "not yet safe" in reply


@needs_tools
def test_the_token_comes_from_the_environment_and_is_not_written_down(lab):
    host, image = hosted(lab), Image(lab)
    certificate, context = servers.make_certificate(lab.root)
    inside = Project(box := container(lab, remote=False), host.path)
    box.env["GIT_SSL_CAINFO"] = str(certificate)
    with servers.Forge(lab.root, context) as forge:
        image.build(remote=forge.url)
        assert "credentials" in image.start(box, inside) and has_hooks(box) and not inside.notes()
        box.env["MEMSYNC_TOKEN"] = servers.PASSWORD
        image.start(box, inside)
    assert "n.md" in inside.notes() and servers.PASSWORD.encode() not in b"".join(files(box.home).values())


def test_the_hosts_own_folder_is_left_as_it_is(lab):
    host, image, box = hosted(lab), Image(lab), container(lab)
    image.build()
    lab.a.root.rename(box.root)
    before = files(box.home)
    assert "belongs to another machine" in image.start(box, host) and files(box.home) == before


@pytest.mark.parametrize(
    ("options", "said"), [({"store": "../x"}, "letters"), ({"remote": "https://me:pw@example.com/m"}, "MEMSYNC_TOKEN")]
)
def test_a_bad_option_stops_the_build(lab, options, said):
    code, output = Image(lab).build(**options)
    assert code == 1 and said in output


def test_a_missing_python_is_asked_of_the_package_manager(lab):
    image = Image(lab)
    for name in ("python3", "python3.11", "python3.12", "python3.13", "python3.14"):
        program(image.builder, name, "exit 1")
    image.env["PYTHON"] = ""
    code, output = image.build()
    assert code == 1 and "no Python 3.11" in output
    working = shlex.quote(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"')
    program(image.builder, "apt-get", f'case $* in *python3-venv*) echo {working} >"${{0%/*}}/python3" ;; esac')
    assert image.build()[0] == 0


@pytest.mark.parametrize(("remote", "installs"), [("", True), ("nas:memory.git", True), ("https://a.test/m", False)])
def test_ssh_is_installed_unless_the_address_is_known_not_to_need_it(lab, remote, installs):
    image = Image(lab)
    for tool in ("dirname", "id", "env", "mktemp", "cp", "chmod", "mkdir", "ln", "rm"):
        (image.builder.bin / tool).symlink_to(shutil.which(tool, path=SYSTEM_PATH))
    image.env["PATH"] = str(image.builder.bin)
    program(image.builder, "apt-get", "")
    calls = put(image.builder.bin / "apt-get.calls", "")
    assert image.build(remote=remote)[0] == 0 and ("openssh-client" in calls.read_text()) == installs


@pytest.mark.parametrize("store", [pytest.param(None, marks=needs_tools), "work"])
def test_the_dotfiles_line_gives_the_same(lab, store):
    box = container(lab, remote=False)
    if store:
        lab.a.root, box.root = (laptop.home / f".memsync-{store}" for laptop in (lab.a, box))
    host, image = hosted(lab), Image(lab)
    if store:  # A store that is worth its own remote may well be encrypted.
        memsync.encrypt(lab.a.machine)
        image.env["MEMSYNC_KEY"] = memsync.get_key(lab.a.machine)
    command = [REPOSITORY / "install/container.sh", "--remote", lab.remote, *(["--store", store] if store else [])]
    code, output = run(command, image.env | {"HOME": str(box.home)}, box.home)
    assert code == 0 and "n.md" in Project(box, host.path).notes() and has_hooks(box), output
    assert sorted(path.name for path in box.home.iterdir()) == [".claude", box.root.name]


@pytest.fixture
def open_lab():
    """A lab that another user can enter, which pytest's own folders are not."""
    root = Path(tempfile.mkdtemp()).resolve()
    root.chmod(0o755)
    yield Lab(root)
    shutil.rmtree(root)


@needs_tools
@needs_client
def test_the_packaged_feature_builds_and_starts(open_lab):
    lab, image = open_lab, Image(open_lab, real=True)
    env = image.env | {"DEVCONTAINER_BIN": DEVCONTAINER}
    code, output = run([REPOSITORY / "install/devcontainer/package.sh", lab.root / "dist"], env, lab.root)
    assert code == 0, output
    with tarfile.open(lab.root / "dist/devcontainer-feature-memsync.tgz") as package:
        package.extractall(feature := lab.root / "unpacked", filter="data")
    assert faults_of(manifest_in(feature)) == []
    code, output = image.build(feature, remote=lab.remote)
    assert code == 0 and "pyrage" not in output, output
    shutil.rmtree(feature)

    inside = Project(box := container(lab, volume=lab.root / "volume", remote=False), hosted(lab).path)
    image.start(box, inside)
    conversation = converse(box, inside.path, {"new.md": note("new", "said-in-the-container\n")})
    assert "known-on-the-host" in conversation.loaded and conversation.saved
    assert eventually(lambda: "said-in-the-container" in lab.published(), seconds=30)

    if os.geteuid() == 0:  # Root built it, and another user starts it, in a checkout that only root may change.
        inside = Project(box := container(lab, "unprivileged", remote=False), inside.path)
        for path in (box.home, lab.remote, *lab.remote.rglob("*")):
            os.chown(path, 54321, 54321)
        output = image.start(box, inside, user=54321, group=54321, extra_groups=[])
        assert {"n.md", "new.md"} <= inside.notes() and has_hooks(box) and "!" not in output, output
