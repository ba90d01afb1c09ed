"""Real git servers on loopback: OpenSSH, `git http-backend` behind TLS, `git daemon`; a proxy; and one that stalls."""

import base64
import os
import select
import shlex
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from memsync import Machine
from memsync.store.remote.ssh import end_kept_connections
from tests.support.lab import GIT, SYSTEM_PATH, put

HOST = "127.0.0.1"
USER, PASSWORD = "kim", "s3cr3t/p@ss"
QUOTED_PASSWORD = "s3cr3t%2Fp%40ss"
# On Windows OpenSSL may need the PATH to start, so it starts on import, before the environment is sealed.
ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def program(name):
    """A system program's path. The test is skipped where there is none."""
    path = os.name == "posix" and shutil.which(name, path=f"{SYSTEM_PATH}:/usr/sbin")
    if not path:
        pytest.skip(f"needs {name}")
    return path


def server_env(home):
    return {"PATH": SYSTEM_PATH, "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}


def run(folder, name, *arguments):
    command = [program(name), *map(str, arguments)]
    subprocess.run(command, cwd=folder, env=server_env(folder), check=True, capture_output=True)


def script(path, text):
    put(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return path


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(command, port, folder):
    """A server's process, once it accepts connections."""
    with (
        open(folder / "server.log", "wb") as log,
        subprocess.Popen(command, env=server_env(folder), cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 30
            while True:
                with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
                    break
                assert process.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
                time.sleep(0.02)
            yield
        finally:
            process.terminate()


class Sshd:
    """OpenSSH finds ~/.ssh through the passwd entry, so both ends are given every file by name."""

    def __init__(self, folder):
        self.folder, self.port, self._homes = folder, free_port(), set()
        for name in ("host", "user", "stranger"):
            run(folder, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)

    @contextmanager
    def running(self):
        folder, sshd = self.folder, program("sshd")
        program("git")
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # It refuses to start as root without this.
        settings = [
            f"ListenAddress {HOST}:{self.port}",
            f"HostKey {folder}/host",
            f"AuthorizedKeysFile {folder}/user.pub",
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in server_env(folder).items()),
            *("PidFile none", "StrictModes no", "UsePAM no", "PermitUserRC no", "AcceptEnv GIT_PROTOCOL"),
            *("PasswordAuthentication no", "KbdInteractiveAuthentication no", "MaxStartups 100"),
        ]
        config = put(folder / "sshd_config", "\n".join(settings) + "\n")
        with listening([sshd, "-D", "-e", "-f", config], self.port, folder):
            try:
                yield self
            finally:
                for home in self._homes:  # sshd's children outlive it.
                    end_kept_connections(Machine(home, "", environ={"PATH": SYSTEM_PATH}), "")

    def client(self, home, path, *, key="user", known="host", kex="curve25519-sha256", relay=None):
        """Write an ssh configuration in which `forge` is this server, and at `path` an ssh that uses it."""
        port = (relay or self).port
        self._homes.add(home)
        host_key = (self.folder / f"{known}.pub").read_text() if known else None
        hosts = put(home / ".ssh/known_hosts", f"[{HOST}]:{port} {host_key}" if known else "")
        settings = [
            *("Host forge", f"Port {port}", "Host *", f"HostName {HOST}", f"IdentityFile {self.folder / key}"),
            *("IdentitiesOnly yes", "IdentityAgent none", f"UserKnownHostsFile {hosts}", "GlobalKnownHostsFile none"),
            *([f"KexAlgorithms {kex}"] if kex else []),  # The default takes several times as long.
        ]
        config = put(home / ".ssh/config", "\n".join(settings) + "\n")
        calls = shlex.quote(str(home / ".ssh/calls"))
        return script(path, f'echo "$*" >>{calls}\nexec {program("ssh")} -F {shlex.quote(str(config))} "$@"')


@contextmanager
def git_daemon(folder, *options):
    """The address of a daemon that serves the repositories in a folder."""
    port = free_port()
    tools = subprocess.check_output([program("git"), "--exec-path"], env=server_env(folder), text=True).strip()
    command = [f"{tools}/git-daemon", f"--listen={HOST}", f"--port={port}", f"--base-path={folder}", "--export-all"]
    with listening([*command, *options], port, folder):
        yield f"git://{HOST}:{port}"


class Server(socketserver.ThreadingTCPServer):
    """A server in this process. `seen` lists its requests."""

    daemon_threads = True

    def __init__(self, handler):
        super().__init__((HOST, 0), handler)
        self.port, self.seen, self.done = self.server_address[1], [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __exit__(self, *error):
        self.done.set()
        self.shutdown()
        self.server_close()


class Silent(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.seen.append(self.client_address)
        self.server.done.wait()


class Relay(Server):
    """A way to a port that has a round trip of some seconds. `seen` lists its connections."""

    def __init__(self, target, round_trip=0.0):
        self.target, self.round_trip, self._silent = target, round_trip, set()
        super().__init__(None)

    def fall_silent(self):
        """Pass nothing more on the open connections, as when a laptop wakes on another network."""
        self._silent.update(self.seen)

    def hang_up(self):
        for near in self.seen:
            with suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)

    def wait_until_unused(self):
        """Whether every connection ends within some seconds."""
        deadline = time.monotonic() + 10
        while (is_used := any(near.fileno() >= 0 for near in self.seen)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return not is_used

    def __exit__(self, *error):
        self.hang_up()
        super().__exit__(*error)

    def finish_request(self, near, client_address):
        self.seen.append(near)
        time.sleep(self.round_trip)  # TCP's handshake.
        with socket.create_connection((HOST, self.target)) as far:
            other, on_the_way = {near: far, far: near}, deque()
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while other or on_the_way:
                wait = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
                for end in select.select(list(other), [], [], wait)[0]:
                    data = end.recv(1 << 16)
                    if not (data and near in self._silent):
                        on_the_way.append((time.monotonic() + self.round_trip / 2, other[end], data))
                    if not data:
                        del other[end]
                while on_the_way and on_the_way[0][0] <= time.monotonic():
                    _, end, data = on_the_way.popleft()
                    end.sendall(data) if data else end.shutdown(socket.SHUT_WR)


def make_certificate(folder):
    """A private CA's certificate, and a context for a server that it has signed."""
    new = ("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2")
    run(folder, "openssl", *new, "-subj", "/CN=Test CA", "-keyout", "ca.key", "-out", "ca.pem")
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName=IP:{HOST}")
    run(folder, "openssl", *new, "-subj", "/CN=forge", "-keyout", "tls.key", "-out", "tls.pem", *signed)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.pem", folder / "tls.key")
    return folder / "ca.pem", context


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        """Nothing is printed."""

    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Backend(Handler):
    def do_GET(self):
        forge, login = self.server, self.headers.get("Authorization")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        forge.seen.append((self.command, self.path, login))
        if early := forge.before(self):
            return self.answer(*early)
        if login not in (basic(USER, PASSWORD), basic("x-access-token", PASSWORD), basic(PASSWORD, "")):
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        path, _, query = self.path.partition("?")
        env = server_env(forge.root) | {
            "GIT_PROJECT_ROOT": str(forge.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": USER,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_LENGTH": str(len(body)),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run([GIT, "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.answer(int(headers.pop("Status", "200")[:3]), headers, forge.after(self, content))

    do_POST = do_GET


class Forge(Server):
    """`git http-backend` behind TLS and a password. `before` may answer in its place, and `after` edits its answer."""

    def __init__(self, root: Path, context):
        program("git")
        self.root, self.context = root, context
        self.before, self.after = lambda request: None, lambda request, content: content
        super().__init__(Backend)
        self.url = f"https://{HOST}:{self.port}/remote.git"

    def finish_request(self, request, client_address):
        with self.context.wrap_socket(request, server_side=True) as secure:
            super().finish_request(secure, client_address)


class Proxy(Handler):
    """It wants a password, and connects only to loopback."""

    def do_CONNECT(self):
        if self.headers.get("Proxy-Authorization") != basic("proxy", PASSWORD):
            return self.answer(407)
        self.server.seen.append(self.path)
        with socket.create_connection((HOST, int(self.path.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True
        return None
