"""The store as a whole: its git directory, its branch and what plain git is doing in it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from memsync.disk import atomic
from memsync.disk.cache import Cache
from memsync.disk.disk import Disk
from memsync.disk.names import LITTER
from memsync.errors import BusyError, DamagedError, MemsyncError
from memsync.keys.meta import Meta, Record
from memsync.notes.blob import Files
from memsync.progress import Progress, untold
from memsync.store import gitindex, refs
from memsync.store.commits import Commit, Commits
from memsync.store.health import ends_with_its_checksum, torn_files
from memsync.store.layout import ATTRIBUTES, ATTRIBUTES_NAME, read_marker, read_records
from memsync.store.objects import BLOB, Objects
from memsync.store.trees import GLOBAL, META, Snapshot

BRANCH = "refs/heads/main"
_IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_CONFIG = b"""\
[core]
\trepositoryformatversion = 0
\tbare = false
\tfilemode = false
\tautocrlf = false
\tprecomposeunicode = true
"""
# `HEAD` comes last, so that a run killed before it starts again.
_FIXED_FILES = {
    ATTRIBUTES_NAME: ATTRIBUTES,
    ".git/info/exclude": "\n".join((".*", *LITTER, "")).encode(),
    ".git/config": _CONFIG,
    ".git/HEAD": f"ref: {BRANCH}\n".encode(),
}


class Store:
    """The git repository of all memory."""

    def __init__(self, path: str, cache: Cache, disk: Disk, progress: Progress = untold) -> None:
        self.path, self.git_dir = path, os.path.join(path, ".git")
        self.cache, self._disk, self._progress = cache, disk, progress
        if os.path.exists(os.path.join(self.git_dir, "reftable", "tables.list")):
            remedy = "Run `git refs migrate --ref-format=files` there, then `memsync sync`."
            raise MemsyncError(
                "store-format", path, "git has changed it to the reftable format, which memsync cannot use", remedy
            )
        self.reopen()

    def reopen(self) -> None:
        """Forget all that was read."""
        self.objects = Objects(self.git_dir, progress=self._progress)
        self.commits = Commits(self.objects, self.cache)
        self.trees = self.commits.trees
        self._metas: dict[str | None, Meta] = {}
        self._metas_by_head: dict[str | None, Meta] = {}
        vars(self).pop("head", None)

    @cached_property
    def head(self) -> str | None:
        """The commit that the branch names, if there is any history yet."""
        return self.ref(BRANCH)

    @property
    def snapshot(self) -> Snapshot:
        """What is committed."""
        return self.commits.snapshot(self.head)

    @property
    def meta(self) -> Meta:
        """The committed `meta/`."""
        if self.head not in self._metas_by_head:  # Asked for several times for each project.
            self._metas_by_head[self.head] = self.meta_of(self.snapshot)
        return self._metas_by_head[self.head]

    def files(self, folder: str) -> Files:
        """The committed files of a folder."""
        return self.trees.files(self.snapshot, folder)

    def key_of(self, folder: str) -> str | None:
        """The project that a folder of notes belongs to, as reports give it."""
        return None if folder == GLOBAL else self.meta.key_of(folder) or folder

    def history(self) -> Iterator[Commit]:
        """Every commit, newest first."""
        return self.commits.walk(self.head) if self.head else iter(())

    def create(self) -> None:
        """Lay out an empty repository, or write again those of its fixed files that are missing or cut short."""
        if not os.path.exists(os.path.join(self.git_dir, "HEAD")):
            for folder in ("objects/pack", "objects/info", "refs/heads"):
                atomic.make_folder(os.path.join(self.git_dir, *folder.split("/")))
        for name, content in _FIXED_FILES.items():
            path = os.path.join(self.path, *name.split("/"))
            found = atomic.read(path) or b""
            if found != content and content.startswith(found):
                atomic.write(path, content)

    def check_objects(self) -> None:
        """Raise `DamagedError` if history needs an object file that is torn. One that it does not need is removed."""
        torn = torn_files(self.objects.folder, self.cache)
        if torn and (head := self.ref(BRANCH)):
            if any(path.endswith((".pack", ".idx")) for path in torn):
                raise DamagedError(self.objects.folder, "a file is cut short")
            self.commits.verify(head)
        for path in torn:
            atomic.remove(path)

    def check_idle(self) -> None:
        """Refuse to work under someone who is using plain git here."""
        for name in set(atomic.names_in(self.git_dir)) & _IN_PROGRESS.keys():
            command = _IN_PROGRESS[name]
            remedy = f"Finish it, or run `git {command} --abort` there."
            raise BusyError("busy", self.path, f"a git {command} is in progress", remedy)
        if refs.current_branch(self.git_dir) != BRANCH:
            raise BusyError("busy", self.path, "it is not on the branch main", "Run `git switch main` there.")

    def wait_for_git(self, *, crashed: bool) -> None:
        """See that none of git's lock files is in a round's way."""
        for name in ("index", BRANCH):
            refs.wait_for_lock(os.path.join(self.git_dir, f"{name}.lock"), crashed=crashed)

    def ref(self, name: str) -> str | None:
        """The commit that a ref names."""
        return refs.read_ref(self.git_dir, name)

    def flush(self) -> None:
        """Write the new objects."""
        self._disk.do(self.objects.flush)

    def move_head(self, target: str) -> None:
        """Move the branch, and leave the folders as they are."""
        self._disk.do(self._move, BRANCH, self.head, target)
        self.head = target

    def keep(self, name: str, commit: str) -> None:
        """Keep a commit under a ref of its own."""
        self._disk.do(self._move, name, self.ref(name), commit)

    def _move(self, name: str, old: str | None, new: str) -> None:
        self.objects.flush()
        if old != new and not refs.move_ref(self.git_dir, name, old, new):
            raise self._overtaken()

    def _overtaken(self) -> BusyError:
        return BusyError("busy", self.path, "git committed there meanwhile", "Run `memsync sync` again.")

    def meta_of(self, snapshot: Snapshot) -> Meta:
        """A snapshot's `meta/`."""
        tree = snapshot.folders.get(META)
        if tree not in self._metas:
            records = self.cache.memo("meta", "records", tree, lambda: read_records(self.trees.files(snapshot, META)))
            self._metas[tree] = Meta(records)
        return self._metas[tree]

    def marker(self, snapshot: Snapshot) -> Record | None:
        """A snapshot's `memsync.json`."""
        return self.cache.memo("head", "marker", dict(snapshot.rest), lambda: read_marker(self.trees, snapshot))

    def follow(self, head: str) -> None:
        """Bring `.git/index` to `HEAD`."""
        self.commits.remember(head)
        index = os.path.join(self.git_dir, "index")
        with suppress(OSError):  # `sudo git status` may leave one that cannot be read.
            if self.cache.get("head", "indexed") == head and self.cache.of_file("head", index, ends_with_its_checksum):
                return
        gitindex.write_index(self.git_dir, self.trees, self.commits.snapshot(head), self.cache)
        self.cache.put("head", "indexed", head)

    def drop_history(self, head: str, blobs: list[str]) -> None:
        """Remove every other ref, and every object but those of `head` and these blobs."""
        with refs.locked(branch := os.path.join(self.git_dir, BRANCH)):
            if self.ref(BRANCH) != head:
                raise self._overtaken()
            atomic.write(branch, f"{head}\n".encode())  # It may have been in packed-refs.
        others = [name for name in refs.ref_names(self.git_dir) if name != BRANCH]
        logs = [
            os.path.join(at, name) for at, _, names in os.walk(os.path.join(self.git_dir, "logs")) for name in names
        ]
        for path in ("packed-refs", "ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG", *others, *logs):
            atomic.remove(os.path.join(self.git_dir, path))
        self.objects.keep_only({**dict.fromkeys(blobs, BLOB), **self.commits.objects_since(head, [])})
