"""What the tests of an encrypted remote share."""

import re
from contextlib import closing

from dulwich.object_store import DiskObjectStore

import memsync
from memsync.store.commits import Commits
from memsync.store.encrypted.outer import README
from memsync.store.objects import Objects
from memsync.store.refs import read_ref
from tests.support.lab import note, put

_PUBLIC = (
    rb"tree \w{40}\n(parent \w{40}\n)?(\w+ memsync <memsync@memsync.invalid> 946684800 \+0000\n){2}\n"
    rb"(full|next|handoff) \w{64}\n",
    rb"100644 README.md\0.{20}100644 memsync.json\0.{20}100644 pack.age\0.{20}",
    rb"100644 part.age\0.{20}",
    rb'\{"format": 2, "key": "[0-9a-f]{64}"\}\n',
    rb"age-encryption.org/v1\n-> X25519 .*",
    re.escape(README),
)
_PRIVATE = (b"Fact <", b"code+app", b"AGE-SECRET-KEY", b"linux <", b"PACK\0\0\0\2")


def readable_objects(git_dir):
    """The objects of a repository, reachable or not, that are anything but the fixed parts and ciphertext."""
    with closing(DiskObjectStore(str(git_dir / "objects"))) as store:
        objects = [store.get_raw(id)[1] for id in store]
    return [
        data
        for data in objects
        if not any(re.fullmatch(shape, data, re.DOTALL) for shape in _PUBLIC) or any(word in data for word in _PRIVATE)
    ]


def outer_head(remote):
    return read_ref(str(remote), "refs/heads/main")


def outer_commits(remote):
    """Newest first."""
    with closing(Objects(str(remote))) as objects:
        return list(Commits(objects).walk(outer_head(remote)))


def move_branch(remote, head):
    put(remote / "refs/heads/main", f"{head}\n")


def encrypted_pair(lab, url=None):
    """One project, in step on both laptops through an encrypted remote."""
    ours, theirs = lab.a.project("code/app", {"n.md": note("n", "Fact <1>.\n")}), lab.b.project("code/app")
    assert lab.a.migrate(remote=url or lab.remote, encrypt=True).problems == ()
    assert lab.b.migrate(remote=url or lab.remote, key=memsync.get_key(lab.a.machine)).problems == ()
    assert lab.a.sync().problems == ()
    return ours, theirs
