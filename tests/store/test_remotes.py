"""Every transport against a real server, and every way in which one fails."""

import os
import re
import shlex
import shutil
import socketserver
import stat
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from dulwich.protocol import pkt_line

import memsync
from memsync.errors import RemoteMovedError
from memsync.store import packs
from memsync.store.commits import Commits
from memsync.store.objects import COMMIT, Objects
from memsync.store.remote import credentials
from memsync.store.remote.address import Address, parse_address
from memsync.store.remote.channel import diagnose
from memsync.store.remote.credentials import logins
from memsync.store.remote.gitconfig import GitConfig, read_git_settings
from memsync.store.remote.interface import Tip, is_path
from memsync.store.remote.opening import open_remote
from memsync.store.remote.pools import proxy_for
from tests.support import servers
from tests.support.lab import PARTIAL, files, git, kinds, note, objects_text, posix_only, put
from tests.support.servers import HOST, PASSWORD, QUOTED_PASSWORD, USER, Forge, Server, program, script

NETWORKS = ["ssh", "https", "git"]


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with servers.Sshd(tmp_path_factory.mktemp("sshd")).running() as server:
        yield server


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return servers.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def forge(lab, certificate):
    for laptop in (lab.a, lab.b):
        laptop.env["GIT_SSL_CAINFO"] = str(certificate[0])
    with Forge(lab.root, certificate[1]) as server:
        yield server


@pytest.fixture
def url(request, lab):
    """The address of `lab.remote` over one transport, which both laptops are set up for."""
    if request.param == "ssh":
        for laptop in (lab.a, lab.b):
            request.getfixturevalue("sshd").client(laptop.home, laptop.bin / "ssh")
        yield f"forge:{lab.remote}"
    elif request.param == "https":
        yield with_password(request.getfixturevalue("forge").url)
    elif request.param == "git":
        with servers.git_daemon(lab.root, "--enable=receive-pack") as base:
            yield f"{base}/remote.git"
    else:
        yield lab.remote.as_uri()


def over(*transports):
    return pytest.mark.parametrize("url", transports, indirect=True)


def with_password(url, password=QUOTED_PASSWORD):
    return url.replace("://", f"://{USER}:{password}@")


def start(laptop, url, name="one.md"):
    """Migrate with one note."""
    laptop.project("code/app", {name: note(name, f"The fact in {name}\n")})
    return laptop.migrate(remote=url)


def failure(report, kind):
    assert kinds(report) == [kind], report.problems
    problem = report.problems[0]
    assert problem.subject.startswith("remote ") and "`memsync " in problem.remedy
    assert "s3cr3t" not in repr(report)
    return problem


def ssh_calls(laptop):
    """The service of each session that ssh was asked for."""
    return re.findall(r"git-(upload|receive)-pack", (laptop.home / ".ssh/calls").read_text())


@over(*NETWORKS, "file")
def test_two_laptops_converge(lab, url):
    many = {f"n{number}.md": note(f"n{number}", os.urandom(2000).hex() + "\n") for number in range(70)}
    ours, theirs = lab.a.project("code/app", many), lab.b.project("code/app", {"b.md": note("b")})
    assert lab.a.migrate(remote=url).problems == ()
    assert lab.b.migrate(remote=url).problems == ()
    assert lab.a.sync().problems == ()
    ours.append("b.md", "From a.\n")
    theirs.append("b.md", "From b.\n")
    assert lab.a.sync().sent
    before = files(lab.b.root)
    assert "projects/code+app/b.md" in [change.path for change in lab.b.sync(dry_run=True).received]
    assert files(lab.b.root) == before
    assert lab.b.sync().sent and lab.a.sync().received
    assert ours.files() == theirs.files() and len(ours.notes()) == 71
    assert "From a." in ours.read("b.md") and "From b." in ours.read("b.md")
    assert "s3cr3t" not in lab.published() + str(files(lab.a.store)) + str(files(lab.a.root / "cache"))
    for repository in (lab.remote, lab.a.store, lab.b.store):
        git(repository, "fsck", "--strict")


@over(*NETWORKS, "file")
def test_an_empty_repository_gets_the_branch_that_its_head_names(lab, url):
    put(lab.remote / "HEAD", "ref: refs/heads/trunk\n")
    assert start(lab.a, url).problems == ()
    assert os.listdir(lab.remote / "refs/heads") == ["trunk"]


@over("https", "file")
@pytest.mark.parametrize("branch", ["main", "master"])
def test_a_new_forge_repository_works_and_other_branches_stay_there(lab, url, branch):
    put(lab.remote / "HEAD", f"ref: refs/heads/{branch}\n")
    clone = lab.clone()
    for name, target in (("README.md", branch), ("elsewhere.md", "aside")):
        put(clone / name, f"The text of {name}\n")
        git(clone, "add", "-A")
        git(clone, "commit", "-m", "Add")
        git(clone, "push", "origin", f"HEAD:refs/heads/{target}")
    assert start(lab.a, url).problems == ()
    assert git(lab.remote, "rev-parse", branch).strip() == lab.a.head()
    assert "The text of elsewhere.md" not in objects_text(lab.a.store / ".git")


@over(*NETWORKS)
def test_a_refused_push_shows_the_reason(lab, url):
    hook = script(lab.remote / "hooks/pre-receive", r"printf 'GH013: \033[31mno keys\a, please\n' >&2; exit 1")
    cause = failure(start(lab.a, url), "refused").cause
    assert "GH013: no keys" in cause and cause.isprintable()
    hook.unlink()
    assert lab.a.sync().sent


@over("ssh", "git")
def test_a_server_that_hangs_up_on_a_large_push_shows_the_reason(lab, url):
    git(lab.remote, "config", "receive.maxInputSize", "1000")
    lab.a.project("code/app", {"large.bin": os.urandom(4 << 20)})
    report = lab.a.migrate(remote=url)
    # A socket that is reset may lose what was said last.
    assert kinds(report) == ["refused"] or (url.startswith("git:") and kinds(report) == ["offline"])
    assert kinds(report) == ["offline"] or "exceeds maximum" in report.problems[0].cause


@over(*NETWORKS)
def test_no_such_repository(lab, url):
    failure(start(lab.a, url.replace("remote.git", "other.git")), "no-repository")


@over("git")
@pytest.mark.parametrize("kind", ["no-repository", "not-a-store"])
def test_status_is_not_safe_while_the_remote_is_known_to_be_gone(lab, url, kind):
    start(lab.a, url)
    kept = lab.remote.rename(lab.root / "kept")
    if kind == "not-a-store":
        put(lab.root / "code/main.py", "pass\n")
        for command in (["init"], ["add", "-A"], ["commit", "-m", "Start"], ["clone", "--bare", ".", lab.remote]):
            git(lab.root / "code", *command)
    failure(lab.a.sync(), kind)
    assert not lab.a.status().safe
    shutil.rmtree(lab.remote, ignore_errors=True)
    kept.rename(lab.remote)
    assert lab.a.sync().problems == () and lab.a.status().safe


@over(*NETWORKS)
def test_a_push_that_loses_a_race_overwrites_nothing(lab, url):
    start(lab.a, url)
    old = lab.a.head()
    rival = git(lab.remote, "commit-tree", "-p", old, "-m", "Rival", f"{old}^{{tree}}").strip()
    # The rival arrives after the advertisement.
    script(lab.remote / "hooks/pre-receive", f"echo {rival} >refs/heads/main")
    with closing(Objects(str(lab.a.store / ".git"))) as objects:
        commits = Commits(objects)
        new = commits.create(commits.snapshot(old), [old], "Ours", ("id", "a"), 0)
        with closing(open_remote(url, lab.a.machine, crashed=False)) as remote, pytest.raises(RemoteMovedError):
            remote.push(commits, Tip("refs/heads/main", old), new)
    assert git(lab.remote, "rev-parse", "main").strip() == rival


@pytest.mark.parametrize("scheme", NETWORKS)
def test_offline_and_stalled_are_told_apart(lab, request, scheme):
    if scheme == "ssh":
        request.getfixturevalue("sshd").client(lab.a.home, lab.a.bin / "ssh")
    failure(start(lab.a, f"{scheme}://{HOST}:{servers.free_port()}/remote.git"), "offline")
    lab.a.env["MEMSYNC_TIMEOUT"] = "0.5"
    with Server(servers.Silent) as silent:
        failure(lab.a.migrate(remote=f"{scheme}://{HOST}:{silent.port}/remote.git"), "stalled")
        assert len(silent.seen) == 1


def test_keep_alives_do_not_hold_a_round_for_ever(lab):
    class Dawdler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(pkt_line(b"1" * 40 + b" refs/heads/main\0side-band-64k\n") + b"00000008NAK\n")
            while not self.server.done.wait(0.03):
                self.request.sendall(pkt_line(b"\1"))

    lab.a.env["MEMSYNC_TIMEOUT"] = "0.1"
    with Server(Dawdler) as server:
        failure(start(lab.a, f"git://{HOST}:{server.port}/remote.git"), "stalled")
    assert not [name for name in os.listdir(lab.a.store / ".git/objects") if name.startswith("tmp")]


def test_a_daemon_that_takes_no_pushes(lab):
    with servers.git_daemon(lab.root, "--informative-errors") as base:
        assert "not enabled" in failure(start(lab.a, f"{base}/remote.git"), "refused").cause
    with servers.git_daemon(lab.root) as base:  # By default it says the same as for a missing repository.
        assert "--enable=receive-pack" in failure(lab.a.migrate(remote=f"{base}/remote.git"), "no-repository").remedy


@pytest.mark.parametrize(
    ("setup", "kind", "advice"),
    [
        ({"known": None}, "host-key", "`ssh forge` once"),
        ({"known": "stranger"}, "host-key", "ssh-keygen -R"),
        ({"key": "stranger"}, "credentials", "ssh-add"),
    ],
)
def test_ssh_refusals_are_not_retried_and_never_prompt(lab, sshd, setup, kind, advice):
    sshd.client(lab.a.home, lab.a.bin / "ssh", **setup)
    askpass = script(lab.root / "askpass", f"echo yes; : >{lab.root}/asked")
    lab.a.env |= {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
    assert advice in failure(start(lab.a, f"forge:{lab.remote}"), kind).remedy
    assert len(ssh_calls(lab.a)) == 1 and not (lab.root / "asked").exists()


def test_a_person_who_is_there_is_asked_about_a_new_host(lab, sshd):
    sshd.client(lab.a.home, lab.a.bin / "ssh", known=None)
    lab.a.env |= {"SSH_ASKPASS": str(script(lab.root / "askpass", "echo yes")), "SSH_ASKPASS_REQUIRE": "force"}
    assert memsync.migrate(replace(lab.a.machine, interactive=True), remote=f"forge:{lab.remote}").sent


@pytest.mark.parametrize("how", ["GIT_SSH_COMMAND", "GIT_SSH", "core.sshCommand", "insteadOf", "no options"])
def test_the_ways_to_choose_ssh(lab, sshd, how):
    remote = lab.remote.rename(lab.root / "it's $(a) repo!.git")
    ssh, url = sshd.client(lab.a.home, lab.a.home / "my tools/ssh"), f"ssh://{HOST}:{sshd.port}{remote}"
    if how == "core.sshCommand":
        put(lab.a.home / ".gitconfig", '[includeIf "gitdir:~/.memsync/"]\n  path = ~/more\n')
        put(lab.a.home / "more", '[core]\r\n  sshCommand = ~/\\"my tools\\"/ssh -4 ; why\r\n')
    elif how == "no options":
        wrapper = script(lab.root / "wrapper", f"[ $# = 2 ] || {{ echo usage >&2; exit 2; }}\nexec '{ssh}' \"$@\"")
        lab.a.env["GIT_SSH"], url = str(wrapper), f"forge:{remote}"
    elif how == "GIT_SSH_COMMAND":
        lab.a.env[how] = f"A=1 '{ssh}' -4"
    else:
        lab.a.env["GIT_SSH"] = str(ssh)
    if how == "insteadOf":
        put(lab.a.home / ".config/git/config", f'[url "forge:{lab.root}/"]\ninsteadOf = mine:\n')
        url = f"mine:{remote.name}"
    assert start(lab.a, url).problems == ()
    assert "The fact in one.md" in objects_text(remote)


PRETEND_SSH = """
import shlex, sys, time
from dulwich.protocol import ReceivableProtocol
from dulwich.repo import Repo
from dulwich.server import DictBackend, ReceivePackHandler, UploadPackHandler
service, path = shlex.split(sys.argv[-1])
if path == "stall":
    time.sleep(60)
protocol = ReceivableProtocol(sys.stdin.buffer.raw.read, sys.stdout.buffer.raw.write)
handler = UploadPackHandler if "upload" in service else ReceivePackHandler
handler(DictBackend({path: Repo(path)}), [path], protocol).handle()
"""


def test_another_make_of_server_behind_pipes(lab):
    """It needs neither git nor ssh, so it runs on Windows too."""
    command = shlex.join([sys.executable, str(put(lab.root / "pretend_ssh.py", PRETEND_SSH))])
    for laptop, name in ((lab.a, "one.md"), (lab.b, "two.md")):
        laptop.env["GIT_SSH_COMMAND"] = command
        assert start(laptop, f"forge:{lab.remote}", name).problems == ()
    assert lab.a.sync().received and lab.a.head() == lab.b.head()
    lab.a.env["MEMSYNC_TIMEOUT"] = "0.5"
    failure(lab.a.migrate(remote="forge:stall"), "stalled")


def test_a_thin_pack_is_completed(unpacked, lab, forge):
    url = with_password(forge.url)
    ours = lab.a.project("code/app", {"a.md": note("a", "".join(f"Line {n}\n" for n in range(500)))})
    lab.a.migrate(remote=url)
    lab.b.migrate(remote=url)
    before = set(lab.b.store.glob(".git/objects/pack/*.idx"))
    ours.append("a.md", "More.\n")
    lab.a.sync()
    assert lab.b.sync(dry_run=True).received and memsync.pull(lab.b.machine).received
    (index,) = set(lab.b.store.glob(".git/objects/pack/*.idx")) - before
    assert "chain length" in git(lab.b.store, "verify-pack", "-v", index)
    assert (lab.b.store / "projects/code+app/a.md").read_text().endswith("More.\n")


@posix_only
def test_without_ssh(lab):
    failure(start(lab.a, f"ssh://{HOST}:{servers.free_port()}/remote.git"), "no-ssh")


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("ssh: Could not resolve hostname forge: Name or service not known", "offline"),
        ("kex_exchange_identification: read: Connection reset by peer", "offline"),
        ("Unable to open connection:\nHost does not exist", "offline"),
        ("ERROR: Repository not found.", "no-repository"),
        ("remote: The project you were looking for could not be found or you don't have permission", "no-repository"),
        ("ERROR: Permission to kim/memory.git denied to deploy key", "credentials"),
        ("ERROR: The key you are authenticating with has been marked as read only.", "credentials"),
        ("bash: line 1: git-upload-pack: command not found", "remote-error"),
    ],
)
def test_what_ssh_and_forges_say(said, kind):
    assert diagnose(said, Address("ssh", "forge", None, "memory.git"), 20).kind == kind


@pytest.mark.parametrize("source", ["token", "user", "netrc", "helper", "header"])
def test_the_sources_of_a_password(lab, forge, source):
    url, home = forge.url, lab.a.home
    if source == "token":
        lab.a.env["MEMSYNC_TOKEN"] = PASSWORD
    elif source == "user":
        url = url.replace("://", f"://{QUOTED_PASSWORD}@")
    elif source == "netrc":
        put(home / ".netrc", f"machine {HOST} login {USER} password {PASSWORD}\n")
    elif source == "header":
        put(home / ".gitconfig", f'[http "{url}"]\nextraHeader = Authorization: {servers.basic(USER, PASSWORD)}\n')
    else:
        use_stored_password(lab.a, with_password(url))
    report = start(lab.a, url)
    assert report.problems == () and report.sent and "s3cr3t" not in repr(report)


def use_stored_password(laptop, url):
    (laptop.bin / "git").symlink_to(program("git"))
    laptop.env["GIT_CONFIG_NOSYSTEM"] = "1"
    put(laptop.home / ".gitconfig", "[credential]\nhelper = store\n")
    return put(laptop.home / ".git-credentials", url.removesuffix("/remote.git") + "\n")


def test_a_wrong_password_is_tried_once_and_neither_shown_nor_erased(lab, forge):
    stored = use_stored_password(lab.a, with_password(forge.url, "s3cr3t-old"))
    failure(start(lab.a, forge.url), "credentials")
    assert [login for *_, login in forge.seen] == [None, servers.basic(USER, "s3cr3t-old")]
    assert "s3cr3t-old" in stored.read_text()
    stored.unlink()
    lab.a.env["GIT_ASKPASS"] = str(script(lab.root / "askpass", f": >{lab.root}/asked"))
    assert "none were found" in failure(lab.a.sync(), "credentials").cause
    assert not (lab.root / "asked").exists()
    forge.before = lambda request: (403, {"Content-Type": "text/plain"}, f"{PASSWORD} has expired".encode())
    output = lab.a.run("migrate", "--remote", with_password(forge.url), code=PARTIAL)
    assert "has expired" in output and "s3cr3t" not in output


def test_a_helper_that_hangs_is_stopped(lab, forge):
    use_stored_password(lab.a, forge.url)
    put(lab.a.home / ".gitconfig", f'[credential]\nhelper = "!{program("sleep")} 100 #"\n')
    lab.a.env["MEMSYNC_TIMEOUT"] = "1"
    failure(start(lab.a, forge.url), "credentials")


def test_a_token_goes_to_its_own_host_only(lab, forge, certificate):
    lab.a.env |= {"MEMSYNC_TOKEN": PASSWORD, "GH_TOKEN": "for-github"}
    with Forge(lab.root, certificate[1]) as other:
        forge.before = lambda request: (302, {"Location": f"https://{HOST}:{other.port}{request.path}"})
        failure(start(lab.a, with_password(forge.url)), "credentials")
        assert {login for *_, login in other.seen} == {None}
    for url, tokens in (("https://github.com/a", ["for-github"]), ("http://github.com/a", [])):
        assert [
            login.password
            for login in logins(
                lab.a.machine, GitConfig(lab.a.machine, "", url), parse_address(url), [], redirected=True
            )
        ] == tokens


@pytest.mark.parametrize("status", [403, 404])
def test_a_forge_token_meant_for_something_else_does_not_hide_the_helper(lab, forge, monkeypatch, status):
    monkeypatch.setitem(credentials._HOST_TOKENS, ("https", HOST, forge.port), ("GITHUB_TOKEN",))
    lab.a.env["GITHUB_TOKEN"], login = "for-packages", servers.basic("x-access-token", "for-packages")
    forge.before = lambda request: request.headers.get("Authorization") == login and (status,)
    assert f"HTTP {status}" in start(lab.a, forge.url).problems[0].cause
    use_stored_password(lab.a, with_password(forge.url))
    assert lab.a.sync().sent


def test_a_renamed_repository_is_followed(lab, forge):
    forge.before = lambda request: "/old" in request.path and (301, {"Location": request.path.replace("old", "remote")})
    assert start(lab.a, with_password(forge.url).replace("remote.git", "old.git")).sent


def test_a_private_ca(lab, forge, certificate):
    del lab.a.env["GIT_SSL_CAINFO"]
    failure(start(lab.a, with_password(forge.url)), "certificate")
    assert not forge.seen
    for name in ("ca.pem", "tls.pem"):
        shutil.copy(certificate[0].with_name(name), lab.a.home)
    for setting, expected in (
        ("sslCAInfo=~/no.pem", ["certificate"]),
        ("sslCAInfo=~/ca.pem", []),
        ("sslCAInfo=~/tls.pem", []),
        ("sslVerify=no", []),
    ):
        put(lab.a.home / ".gitconfig", f'[http "https://{HOST}:{forge.port}"]\n{setting}\n')
        assert kinds(lab.a.sync()) == expected


def test_a_proxy(lab, forge):
    with Server(servers.Proxy) as proxy:
        lab.a.env["HTTPS_PROXY"] = f"http://proxy:s3cr3t-wrong@{HOST}:{proxy.port}"
        assert "proxy" in failure(start(lab.a, with_password(forge.url)), "credentials").cause
        put(lab.a.home / ".gitconfig", f"[http]\nproxy = proxy:{QUOTED_PASSWORD}@{HOST}:{proxy.port}\n")
        assert lab.a.sync().sent and set(proxy.seen) == {f"{HOST}:{forge.port}"}


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*", "git.example", True),
        ("other, .example", "git.example", True),
        ("t.example", "git.example", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("git.example:8443", "git.example", False),
    ],
)
def test_no_proxy(lab, no_proxy, host, direct):
    environ, config = {"https_proxy": "proxy.example:3128", "NO_PROXY": no_proxy}, GitConfig(lab.a.machine, "", "")
    assert (proxy_for(Address("https", host, None, "/a"), environ, config) is None) == direct


def test_a_passing_fault_is_retried_and_a_lost_answer_doubles_nothing(lab, forge):
    faults = [(503,)]
    forge.before = lambda request: faults and faults.pop()
    forge.after = lambda request, content: b"" if request.path.endswith("/git-receive-pack") else content
    assert start(lab.a, with_password(forge.url)).problems == ()
    assert sum(path.endswith("/git-receive-pack") for _, path, _ in forge.seen) == 1
    assert git(lab.remote, "rev-parse", "main").strip() == lab.a.head()


@pytest.mark.parametrize(
    ("method", "answer", "kind"),
    [("GET", (200, {"Content-Type": "text/html"}, b"<html>"), "no-repository"), ("POST", (413,), "refused")],
)
def test_other_http_answers(lab, forge, method, answer, kind):
    forge.before = lambda request: request.command == method and answer
    failure(start(lab.a, with_password(forge.url)), kind)


@pytest.mark.parametrize("kind", ["offline", "remote-error", "remote-damaged"])
def test_a_fetch_that_is_cut_short_garbled_or_incomplete_leaves_nothing(lab, forge, kind):
    url = with_password(forge.url)
    start(lab.a, url)
    head = lab.a.head()
    with closing(Objects(str(lab.remote))) as objects:
        bare = b"".join(packs.encode(1, objects.records({head: COMMIT})))
    spoil = {
        "offline": lambda content: content[:-60],
        "remote-error": lambda content: content.replace(b"PACK\0\0\0\2\0\0\0", b"PACK\0\0\0\2\0\0\1"),
        "remote-damaged": lambda content: b"0008NAK\n%04x\1%s0000" % (len(bare) + 5, bare),
    }[kind]
    forge.after = lambda request, content: spoil(content) if request.command == "POST" else content
    failure(start(lab.b, url, "two.md"), kind)
    with closing(Objects(str(lab.b.store / ".git"))) as objects:
        assert objects.find(head) is None
    forge.after = lambda request, content: content
    assert lab.b.sync().problems == () and (lab.b.store / "projects/code+app/one.md").exists()


@over("git", "file")
def test_a_full_disk_here_is_not_blamed_on_the_remote(lab, url, monkeypatch):
    lab.b.migrate(remote=url)
    start(lab.a, url)
    real = os.fsync

    def fsync(descriptor):
        if any(name.startswith("tmp_obj") for name in os.listdir(lab.b.store / ".git/objects")):
            raise OSError(28, "No space left on device")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(memsync.MemsyncError, match="no space") as caught:
        lab.b.sync()
    assert caught.value.problem.kind == "disk"


@over("git")
def test_a_sha256_server_is_refused(lab, url):
    git(lab.root, "init", "--object-format=sha256", "other")
    git(lab.root / "other", "commit", "--allow-empty", "-m", "Start")
    failure(start(lab.a, url.replace("remote.git", "other")), "remote-format")


@pytest.mark.parametrize(
    ("file", "text", "kind"),
    [
        ("config", "[extensions]\nobjectFormat = sha256\n", "remote-format"),
        ("config", "[extensions]\nrefStorage = reftable\n", "remote-format"),
        ("HEAD", "ref: refs/heads/../../../planted\n", "remote-damaged"),
    ],
)
def test_a_drive_that_cannot_be_used_is_not_written(lab, file, text, kind):
    put(lab.remote / file, text)
    before = files(lab.remote)
    failure(start(lab.a, lab.remote), kind)
    assert files(lab.remote) == before and not (lab.root / "planted").exists()


def test_an_unmounted_drive_is_not_a_wrong_folder(lab):
    (lab.root / "mount").mkdir()
    failure(start(lab.a, lab.root / "mount"), "offline")
    put(lab.root / "mount/letter.txt", "Dear")
    failure(lab.a.sync(), "no-repository")


@posix_only
def test_a_shared_drive_stays_writable_by_the_group(lab):
    put(lab.remote / "config", "[core]\nbare = true\nsharedRepository = group\n")
    before, umask = set(lab.remote.rglob("*")), os.umask(0o077)
    try:
        assert start(lab.a, lab.remote).sent
        put(lab.a.store / "global/small.md", note("small"))  # Few objects are loose, in new folders.
        assert lab.a.sync().sent
    finally:
        os.umask(umask)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode) & 0o777) for path in set(lab.remote.rglob("*")) - before}
    assert modes == {(True, 0o770), (False, 0o660)}


@over("ssh")
def test_push_instead_of(lab, url):
    with servers.git_daemon(lab.root) as base:
        put(lab.a.home / ".gitconfig", f'[url "forge:{lab.root}"]\npushInsteadOf = {base}\n')
        assert start(lab.a, f"{base}/remote.git").sent


def test_git_config_is_read_as_git_reads_it(tmp_path):
    text = '\ufeff[Core] A=1 # no\r\n b\n[url "X\\"y"]\n\tc = " a;b " c\\\nd\\t ; no\n[a.b]\nd =\n;e = 1\n'
    path = put(tmp_path / "config", text)
    ours = [".".join(filter(None, name)) + f"={value}" for *name, value in read_git_settings(str(path))]
    assert ours == ["core.a=1", "core.b=true", 'url.X"y.c= a;b  cd\t', "a.b.d="]
    assert [line.replace("=true", "") for line in ours] == git(tmp_path, "config", "-f", path, "-l").splitlines()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("git@host:a/b.git", ("ssh", "host", None, "a/b.git", "git", None)),
        ("[::1]:a", ("ssh", "::1", None, "a", "", None)),
        ("[git@host:2222]:a/b.git", ("ssh", "host", 2222, "a/b.git", "git", None)),
        ("git@[host:2222]:/a", ("ssh", "host", 2222, "/a", "git", None)),
        ("git+ssh://kim@[::1]:22/~/a%20b", ("ssh", "::1", 22, "~/a b", "kim", None)),
        ("HTTPS://k@x.y:p#?@host/a%20b", ("https", "host", None, "/a%20b", "k@x.y", "p#?")),
        ("https://kim:pass/word@host/a", None),
    ],
)
def test_addresses(text, address):
    assert not is_path(text) and parse_address(text) == address


@pytest.mark.parametrize("url", ["ext::true", "s3://bucket/a", "ssh://-oProxyCommand=true/a", "https://k:s3cr3t/x@h/a"])
def test_an_address_that_cannot_be_used(lab, url):
    failure(start(lab.a, url), "address")
