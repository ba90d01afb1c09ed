"""A real forge, Gitea, on loopback: https with tokens, ssh with keys, and its API.

Install it, with the git that it needs, and name the program in FORGE_BIN:

    micromamba create -y -p DIR -c conda-forge gitea git
    FORGE_BIN=DIR/bin/gitea pytest ...

Without FORGE_BIN the tests that use it are skipped. It also needs `openssl`, `ssh` and `ssh-keygen`.
Gitea does not run as root, so for root it is started as `nobody`, who must be able to reach DIR and TMPDIR.
"""

import base64
import json
import os
import ssl
import subprocess
import tempfile
import time
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.servers import free_port, program, run

# Read on import, before the environment is sealed.
FORGE_BIN = os.environ.get("FORGE_BIN") and os.path.abspath(os.environ["FORGE_BIN"])
USER, PASSWORD = "ann", "correct-horse-9"
SETTINGS = """\
RUN_MODE = prod
RUN_USER = {account}
WORK_PATH = {root}
[server]
PROTOCOL = https
CERT_FILE = {root}/cert.pem
KEY_FILE = {root}/key.pem
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DOMAIN = 127.0.0.1
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = {ssh_port}
SSH_SERVER_HOST_KEYS = {root}/host
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[repository]
ENABLE_PUSH_CREATE_USER = true
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, root):
        import pwd

        self.root, self.port, self.ssh_port = root, free_port(), free_port()
        self.base, self.ca = f"https://127.0.0.1:{self.port}", root / "cert.pem"
        owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        certificate = ["-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=127.0.0.1"]
        certificate += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", root / "key.pem", "-out", self.ca]
        run(root, "openssl", "req", *certificate)
        run(root, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / "host")
        settings = SETTINGS.format(account=owner.pw_name, root=root, port=self.port, ssh_port=self.ssh_port)
        (root / "app.ini").write_text(settings)
        for path in (root, *root.iterdir()):
            os.chown(path, owner.pw_uid, owner.pw_gid)
        self._command = [FORGE_BIN, "--config", root / "app.ini"]
        path = f"{os.path.dirname(FORGE_BIN)}:/usr/bin:/bin"
        self._options = {"cwd": root, "env": {"HOME": str(root), "USER": owner.pw_name, "PATH": path}}
        if os.geteuid() == 0:
            self._options |= {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
        context = ssl.create_default_context(cafile=self.ca)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        self._opener = urllib.request.build_opener(*handlers)

    def start(self):
        account = ["--username", USER, "--password", PASSWORD, "--email", "ann@example.com"]
        for arguments in (["migrate"], ["admin", "user", "create", *account, "--must-change-password=false"]):
            subprocess.run([*self._command, *arguments], check=True, capture_output=True, **self._options)
        with open(self.root / "log.txt", "wb") as log:
            return subprocess.Popen([*self._command, "web"], stdout=log, stderr=log, **self._options)

    def wait(self, path="/version", is_ready=bool, method="GET", **body):
        """Until the API has an answer at a path, and that answer `is_ready`."""
        for _ in range(600):
            with suppress(OSError):
                if is_ready(self.api(method, path, **body)):
                    return
            time.sleep(0.1)
        raise TimeoutError((self.root / "log.txt").read_text())

    def api(self, method, path, **body):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"{self.base}/api/v1{path}", data, headers, method=method)
        with self._opener.open(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    def repository(self, **options):
        """Make one, private unless the options say otherwise, and return its name."""
        return self.api("POST", "/user/repos", **{"name": uuid.uuid4().hex[:8], "private": True, **options})["name"]

    def wait_for_first_push(self, name):
        """Gitea records a push some time after it has answered it. Until then its API calls the repository empty."""
        self.wait(f"/repos/{USER}/{name}", lambda repository: not repository["empty"])
        self.wait(f"/repos/{USER}/{name}/branches/main")

    def change(self, name, **settings):
        """Change a repository's settings. Gitea may answer 500 just after a push or a new branch."""
        self.wait(f"/repos/{USER}/{name}", lambda now: settings.items() <= now.items(), "PATCH", **settings)

    def folder(self, name):
        return self.root / "data" / "gitea-repositories" / USER / f"{name}.git"

    def token(self, scope="write:repository"):
        """The API's answer: `sha1` is the token, and `id` revokes it."""
        return self.api("POST", f"/users/{USER}/tokens", name=uuid.uuid4().hex, scopes=[scope])

    def https(self, name, *laptops):
        """A repository's address. These laptops get a token, and trust the certificate."""
        for laptop in laptops:
            laptop.env |= {"MEMSYNC_TOKEN": self.token()["sha1"], "GIT_SSL_CAINFO": str(self.ca)}
        return f"{self.base}/{USER}/{name}.git"

    def ssh(self, name, *laptops, read_only=False):
        """A repository's address. These laptops get a key, and know the host."""
        for laptop in laptops:
            key, known = laptop.home / "forge-key", laptop.home / "forge-host"
            run(laptop.home, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
            known.write_text(f"[127.0.0.1]:{self.ssh_port} {(self.root / 'host.pub').read_text()}")
            keys = f"/repos/{USER}/{name}/keys" if read_only else "/user/keys"
            self.api("POST", keys, title=uuid.uuid4().hex, key=Path(f"{key}.pub").read_text(), read_only=read_only)
            options = f"-F /dev/null -i {key} -o IdentitiesOnly=yes -o IdentityAgent=none -o UserKnownHostsFile={known}"
            laptop.env["GIT_SSH_COMMAND"] = f"{program('ssh')} {options}"
        return f"ssh://git@127.0.0.1:{self.ssh_port}/{USER}/{name}.git"

    def protect(self, name, branch="main", **options):
        """Protect a branch. By default ordinary pushes stay allowed and forced ones are refused."""
        rule = {"rule_name": branch, "enable_push": True, **options}
        self.api("POST", f"/repos/{USER}/{name}/branch_protections", **rule)

    def hook(self, name, script):
        """Add a pre-receive hook of the server's own, as a secret scan is."""
        path = self.folder(name) / "hooks" / "pre-receive.d" / "scan"
        path.write_text(f"#!/bin/sh\n{script}")
        path.chmod(0o755)
        return path


@pytest.fixture(scope="session")
def forge():
    """One server for the whole run. Each test makes a repository of its own."""
    if not FORGE_BIN:
        pytest.skip("FORGE_BIN is not set")
    with tempfile.TemporaryDirectory(prefix="forge-") as root:
        forge = Gitea(Path(root))
        with forge.start() as server:
            try:
                forge.wait()
                yield forge
            finally:
                server.terminate()
