"""Outer commits: all that an encrypted remote holds."""

import hmac
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from memsync.notes.blob import object_id
from memsync.store.commits import Commit, Commits
from memsync.store.encrypted.key import Key
from memsync.store.layout import ENCRYPTED_FORMAT, MARKER, OUTER_MESSAGE, read_marker
from memsync.store.objects import BLOB, COMMIT
from memsync.store.trees import FILE_MODE, Entry, Place

PACK = "pack.age"
_PERSON = "memsync <memsync@memsync.invalid> 946684800 +0000"
README = b"""\
# Encrypted memory

memsync keeps Claude Code's memory here, encrypted with age. Do not commit to this repository: every device
refuses a commit that was made without the key.

To read it with memsync, run `memsync migrate --remote URL --key FILE`.

To read it with only `age` and `git`, clone this repository, save the key as `key.txt` in the folder above the
clone, and run this in the clone. The notes and their history appear beside it, in `recovered`.

```sh
(
  set -e
  GIT_DEFAULT_HASH=sha1 git init -q ../recovered
  for commit in $(git rev-list --reverse HEAD -- pack.age); do
    git cat-file blob "$commit:pack.age" | age -d -i ../key.txt -o ../recovered/.git/plain
    tail -n +2 ../recovered/.git/plain | git -C ../recovered index-pack --stdin --fix-thin >/dev/null
  done
  git -C ../recovered reset -q --hard "$(head -n 1 ../recovered/.git/plain)"
  rm ../recovered/.git/plain
)
```

These steps do not check who wrote each commit, as memsync does. If they stop at a commit that is not memsync's,
put the commit before it in place of `HEAD`.
"""


class Link(NamedTuple):
    """An outer commit that has passed its check. One that `is_full` needs none before it."""

    is_full: bool
    parent: str | None
    ciphertext: bytes


def anonymous_commit(tree: str, parent: str | None, message: str) -> bytes:
    """A commit that says nothing of who made it, or when."""
    line = f"parent {parent}\n" if parent else ""
    return f"tree {tree}\n{line}author {_PERSON}\ncommitter {_PERSON}\n\n{message}\n".encode()


def _commit(key: Key, tree: str, link: Link) -> bytes:
    word = "full" if link.is_full else "next"
    tag = key.tag(f"{word} {tree} {link.parent or ''}\n".encode() + link.ciphertext)
    return anonymous_commit(tree, link.parent, f"{word} {tag}")


def seal(outer: Commits, key: Key, link: Link) -> str:
    """Add an outer commit."""
    marker = json.dumps({"format": ENCRYPTED_FORMAT, "key": key.id}).encode() + b"\n"
    entries: dict[Place, Entry] = {}
    for name, data in {MARKER: marker, "README.md": README, PACK: link.ciphertext}.items():
        id = object_id(b"blob", data)
        if link.is_full or name == PACK or not outer.objects.find(id):
            outer.objects.add(BLOB, data, id)
        entries[name,] = (FILE_MODE, id)
    return outer.objects.add(COMMIT, _commit(key, outer.trees.write_entries(entries), link))


def checked(outer: Commits, key: Key, commit: Commit) -> Link | None:
    """An outer commit's content, if it is byte for byte the commit that this key makes of that content."""
    mode, id = outer.trees.entries(commit.tree).get(PACK, ("", ""))
    if mode != FILE_MODE:
        return None
    link = Link(commit.message.startswith("full"), next(iter(commit.parents), None), outer.objects.read(id))
    expected = _commit(key, commit.tree, link)
    return link if hmac.compare_digest(expected, outer.objects.read(commit.id, COMMIT)) else None


def claimed_key(outer: Commits, commit: Commit) -> str | None:
    """The id of the key that a commit says it was made with, if it has the look of an outer commit."""
    if not re.fullmatch(OUTER_MESSAGE, commit.message):
        return None
    id = (read_marker(outer.trees, outer.snapshot(commit.id)) or {}).get("key")
    return id if isinstance(id, str) and re.fullmatch("[0-9a-f]{64}", id) else None


def chain(outer: Commits, head: str | None) -> Iterator[Commit]:
    """A commit and its first parents, newest first."""
    while head:
        yield outer[head]
        head = next(iter(outer[head].parents), None)
