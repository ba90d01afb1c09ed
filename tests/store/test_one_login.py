"""A round logs in once at most, and a connection that is kept does no harm."""

import os
import shutil
import socket
from dataclasses import replace

import pytest

import memsync
from memsync.commands.unattended import before_conversation
from memsync.round.connection import Connection
from memsync.round.options import Options
from memsync.round.steps import run_round
from memsync.store.remote.sharing import KEPT_SECONDS, kept_sockets
from tests.store.test_remotes import certificate, forge, ssh_calls, sshd  # noqa: F401
from tests.support.lab import files, kinds, note, put
from tests.support.servers import HOST, PASSWORD, USER, Relay, free_port, program, run, script


@pytest.fixture
def relay(lab, sshd):  # noqa: F811
    """Laptop `a` reaches the remote through it, and `b` directly."""
    with Relay(sshd.port) as relay:
        sshd.client(lab.a.home, lab.a.bin / "ssh", relay=relay)
        yield relay


def join(lab, url=None, **options):
    put(lab.a.project("code/app").native / "one.md", note("one"))
    assert lab.a.migrate(remote=url or f"forge:{lab.remote}", **options).complete
    lab.b.env |= {"MEMSYNC_KEY": memsync.get_key(lab.a.machine)} if options else {}
    assert lab.b.migrate(remote=lab.remote).complete and lab.a.sync().complete


def write(laptop):
    name = os.urandom(4).hex()
    return put(laptop.store / f"global/{name}.md", note(name)).relative_to(laptop.store)


def trade(lab, relay, machine=None):
    """A round on `a` that sends and receives. Gives the number of its connections."""
    theirs, _ = write(lab.b), lab.b.sync()
    write(lab.a)
    before, report = len(relay.seen), memsync.sync(machine or lab.a.machine)
    assert report.complete and report.sent and (lab.a.store / theirs).exists()
    return len(relay.seen) - before


def configure_ssh(laptop, text):
    put(laptop.home / ".ssh/config", (laptop.home / ".ssh/config").read_text() + text)


@pytest.mark.parametrize("options", [{}, {"encrypt": True}], ids=["plain", "encrypted"])
def test_one_login_serves_every_round_until_uninstall(lab, relay, options):
    join(lab, **options)
    assert len(relay.seen) == 1
    before = len(ssh_calls(lab.a))
    assert trade(lab, relay, replace(lab.a.machine, unattended=True)) == 0
    assert sorted(ssh_calls(lab.a)[before:]) == ["receive", "upload"]
    (path,) = kept_sockets(lab.a.machine)
    assert os.stat(os.path.dirname(path)).st_mode & 0o077 == 0
    memsync.uninstall(lab.a.machine, dry_run=True)
    assert kept_sockets(lab.a.machine) == [path]
    memsync.uninstall(lab.a.machine)
    assert relay.wait_until_unused() and len(relay.seen) == 1


@pytest.mark.parametrize(("at_once", "sessions"), [(60, ["receive"]), (0, ["receive", "upload"])], ids=["near", "far"])
def test_only_a_slow_server_is_asked_for_a_fetch_in_case_there_is_news(lab, sshd, monkeypatch, at_once, sessions):  # noqa: F811
    with Relay(sshd.port, 0.02) as relay:
        sshd.client(lab.a.home, lab.a.bin / "ssh", relay=relay)
        join(lab)
        monkeypatch.setattr("memsync.store.remote.ssh._AT_ONCE", at_once)
        before, _ = len(ssh_calls(lab.a)), write(lab.a)
        assert lab.a.sync().sent and sorted(ssh_calls(lab.a)[before:]) == sessions


def test_a_master_holds_no_pipe_lock_or_port(lab, relay):
    port = free_port()
    configure_ssh(lab.a, f"LocalForward {HOST}:{port} {HOST}:{relay.port}\n")
    lab.a.run("migrate", "--remote", f"forge:{lab.remote}")  # It reads its pipes to their end.
    assert lab.a.sync().complete and len(relay.seen) == 1
    socket.create_server((HOST, port)).close()


def test_a_setting_ends_the_connection_with_each_round(lab, relay):
    join(lab)
    put(lab.a.root / "config.toml", (lab.a.root / "config.toml").read_text() + "keep_connection = false\n")
    assert [trade(lab, relay), trade(lab, relay)] == [0, 1] and relay.wait_until_unused()


def test_a_connection_that_is_closed_silent_killed_or_too_old_is_replaced(lab, relay, monkeypatch):
    join(lab)
    (path,) = kept_sockets(lab.a.machine)
    relay.hang_up()
    assert trade(lab, relay) == 1
    os.utime(path, (0, os.stat(path).st_mtime - KEPT_SECONDS - 1))
    assert trade(lab, relay) == 1
    os.remove(path)
    with socket.socket(socket.AF_UNIX) as left_behind:
        left_behind.bind(path)
    assert trade(lab, relay) == 1
    relay.fall_silent()
    monkeypatch.setattr("memsync.store.remote.ssh._KEPT_PATIENCE", 0.3)
    assert trade(lab, relay) == 1


def test_a_wrapper_whose_kept_connection_ends_without_a_word_logs_in_again(lab, relay):
    """It is not taken for one that knows no options, which would lose BatchMode and the sharing."""
    mute = lab.root / "mute"
    once = f"case $* in *git-receive-pack*) {program('rm')} {mute} 2>/dev/null && exit 255; esac"
    lab.a.env["GIT_SSH"] = str(script(lab.root / "wrapper", f'{once}\nexec {lab.a.bin / "ssh"} "$@"'))
    join(lab)
    mute.touch()
    assert [trade(lab, relay), trade(lab, relay)] == [1, 0] and not mute.exists()


def test_no_other_key_agent_or_store_rides_on_a_connection(lab, sshd, relay):  # noqa: F811
    key = shutil.copy(sshd.folder / "user", lab.root / "key")
    sshd.client(lab.a.home, lab.a.bin / "ssh", key=key, relay=relay)
    join(lab)
    assert trade(lab, relay, replace(lab.a.machine, environ=lab.a.env | {"SSH_AUTH_SOCK": "another"})) == 1
    assert not kept_sockets(replace(lab.a.machine, memsync_home=lab.root / "another"))
    shutil.copy(sshd.folder / "stranger", key)
    assert kinds(lab.a.sync()) == ["credentials"]


def test_a_persons_own_master_is_used_and_never_ended(lab, relay, monkeypatch):
    monkeypatch.chdir(lab.root)  # The full path may be too long for a socket.
    configure_ssh(lab.a, "ControlMaster auto\nControlPath mine\nControlPersist 60\n")
    join(lab)
    assert trade(lab, relay) == 0 and not kept_sockets(lab.a.machine)
    memsync.uninstall(lab.a.machine)
    run(lab.root, "ssh", "-F", "none", "-S", "mine", "-O", "exit", "forge")  # It fails if that has gone.


def test_an_opt_out_counts_in_the_last_of_many_included_files(lab, relay):
    for number in range(40):
        put(lab.a.home / f".ssh/parts/{number:02}", "ControlPath none\n" if number == 39 else "").chmod(0o600)
    configure_ssh(lab.a, f"Include {lab.a.home}/.ssh/parts/*\n")
    join(lab)
    assert not kept_sockets(lab.a.machine)


@pytest.mark.parametrize("how", ["settings", "command", "windows", "no sockets"])
def test_without_sharing_the_logins_run_side_by_side(lab, relay, how):
    ssh = lab.a.bin / "ssh"
    if how == "settings":
        configure_ssh(lab.a, "ControlPath none\n")
    elif how == "command":
        lab.a.env["GIT_SSH_COMMAND"] = "ssh -o ControlPath=none"
    elif how == "windows":
        lab.a.env["GIT_SSH"] = str(shutil.copy(ssh, lab.root / "ssh.exe"))
    else:
        refuse = "case $* in *ControlPath*) echo getsockname failed: Not a socket >&2; exit 255; esac"
        lab.a.env["GIT_SSH"] = str(script(lab.root / "ssh", f'{refuse}\nexec {ssh} "$@"'))
    join(lab)
    assert not kept_sockets(lab.a.machine)
    if how != "no sockets":
        # No login goes on until there are two, so one that waited for another would time out.
        both = f"[ -e {lab.root}/git-upload-pack -a -e {lab.root}/git-receive-pack ]"
        wait = f"until {both}; do {program('sleep')} 0.01; done"
        gather = f'for last; do :; done; case $last in git-*) : >"{lab.root}/${{last%% *}}"; {wait}; esac\n'
        for path in filter(os.path.exists, (ssh, lab.root / "ssh.exe")):
            script(path, gather + path.read_text())
        manner = {"unattended": how == "settings", "interactive": how == "windows"}
        assert trade(lab, relay, replace(lab.a.machine, **manner)) == 2


def test_a_start_connects_early_but_not_while_it_is_backing_off(lab, sshd, relay):  # noqa: F811
    lab.b.project("code/new", {"new.md": note("new")})  # Its checkout on `a` has a round with no remote first.
    join(lab)
    machine, before = replace(lab.a.machine, unattended=True), len(ssh_calls(lab.a))
    theirs, _ = write(lab.b), lab.b.sync()
    before_conversation(machine, str(lab.a.project("code/new").path))
    assert (lab.a.store / theirs).exists() and ssh_calls(lab.a)[before:] == ["upload"]
    sshd.client(lab.a.home, lab.a.bin / "ssh", key="stranger", relay=relay)
    for _ in range(2):
        before_conversation(machine, str(lab.a.home / "code/app"))
    assert ssh_calls(lab.a)[before:] == ["upload", "upload"]


def test_what_was_listed_before_another_run_is_not_taken_for_a_rewind(lab, relay):
    join(lab, encrypt=True)
    early = Connection(lab.a.machine)
    with early.connecting(Options(send=False)):
        assert early.plain
    trade(lab, relay)
    report = run_round(lab.a.machine, Options(send=False), connection=early)
    assert report.complete and report.notices == ()


def test_https_uses_one_connection_and_is_challenged_only_to_prove_that_it_is_private(lab, forge):  # noqa: F811
    netrc = put(lab.a.home / ".netrc", f"machine {HOST} login {USER} password {PASSWORD}\n")

    def anonymous_requests(work):
        forge.seen.clear()
        work()
        return sum(login is None for *_, login in forge.seen)

    with Relay(forge.port) as relay:
        join(lab, f"https://{HOST}:{relay.port}/remote.git")
        assert anonymous_requests(lab.a.sync) == 0 and len(forge.seen) == 1
        before = len(relay.seen)
        assert anonymous_requests(lambda: trade(lab, relay)) == 1
        assert len(relay.seen) == before + 1 and [method for method, *_ in forge.seen].count("GET") == 3
        shutil.rmtree(lab.a.root / "cache")
        before = files(lab.a.root)
        assert anonymous_requests(lambda: lab.a.sync(dry_run=True)) == 1 and files(lab.a.root) == before
        assert lab.a.sync().complete
        netrc.unlink()
        assert "none were found" in lab.a.sync().problems[0].cause
