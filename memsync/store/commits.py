"""Commits and their ancestry. Dates only order the walks; no answer depends on a clock."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dulwich import objects as git
from dulwich.errors import ObjectFormatException

from memsync.disk.cache import Cache
from memsync.errors import DamagedError
from memsync.store.objects import COMMIT, Objects
from memsync.store.trees import EMPTY, Snapshot, Trees

# In the committer's address. Amending or rebasing with plain git replaces it.
_DOMAIN = "memsync.invalid"
_DEVICE = re.compile(rb"[^<]*<(\w+)@%s>" % re.escape(_DOMAIN).encode())
_LEFT, _RIGHT, _COMMON = 1, 2, 4


class Commit(NamedTuple):
    """A commit. `ours` says that memsync made it, on any device, and so checked it for secrets."""

    id: str
    tree: str
    parents: tuple[str, ...]
    author: str
    device: str  # The id of the device that made it, or "" if a person made it with git.
    time: int  # When it was written, by its author's clock.
    order: int  # The committer's date, which memsync keeps above its parents'.
    ours: bool
    message: str

    def trailers(self, name: str) -> list[str]:
        """The values of the message's `Name: value` lines."""
        return re.findall(rf"(?m)^{name}: (.+)$", self.message)


def _parse(id: str, data: bytes) -> Commit:
    found = git.Commit.from_string(data)
    device = _DEVICE.fullmatch(found.author)
    return Commit(
        id=id,
        tree=found.tree.decode(),
        parents=tuple(parent.decode() for parent in found.parents),
        author=found.author.decode(errors="replace").partition("<")[0].removesuffix(" "),
        device=device[1].decode() if device else "",
        time=int(found.author_time),
        order=int(found.commit_time),
        ours=found.committer.endswith(f"@{_DOMAIN}>".encode()),
        message=(found.message or b"").decode(errors="replace"),
    )


class Commits:
    """The commit graph of one repository."""

    def __init__(self, objects: Objects, cache: Cache | None = None) -> None:
        self.objects, self.trees, self._cache = objects, Trees(objects, cache), cache
        cached = cache.get("head", "commit") if cache else None
        self._known: dict[str, Commit] = {cached[0]: Commit(*cached)} if cached else {}

    def __getitem__(self, id: str) -> Commit:
        if id not in self._known:
            try:
                self._known[id] = _parse(id, self.objects.read(id, COMMIT))
            except (ObjectFormatException, ValueError, TypeError, AttributeError):
                raise DamagedError(self.objects.folder, f"commit {id[:10]} is malformed") from None
        return self._known[id]

    def remember(self, id: str) -> None:
        """Spare the next run the reading of this commit."""
        if self._cache:
            self._cache.put("head", "commit", tuple(self[id]))
            self.trees.remember(self[id].tree)

    def snapshot(self, id: str | None) -> Snapshot:
        """A commit's snapshot; the empty one for None."""
        return self.trees.snapshot(self[id].tree) if id else EMPTY

    def create(
        self, snapshot: Snapshot, parents: Sequence[str], message: str, device: tuple[str, str], now: float
    ) -> str:
        """Add a commit by a device, given as id and name. It is ordered after its parents, whatever the clock says."""
        order = max([int(now), 1, *(self[parent].order + 1 for parent in parents)])
        name = re.sub(r"[<>\x00-\x1f\x7f]", "", device[1]).strip() or "memsync"
        commit = git.Commit()
        commit.tree = git.ObjectID(self.trees.write(snapshot).encode())
        commit.parents = [git.ObjectID(parent.encode()) for parent in parents]
        commit.author = commit.committer = f"{name} <{device[0]}@{_DOMAIN}>".encode(errors="replace")
        commit.author_time, commit.commit_time = max(int(now), 1), order
        commit.author_timezone = commit.commit_timezone = 0
        commit.message = message.rstrip("\n").encode(errors="replace") + b"\n"
        return self.objects.add(COMMIT, commit.as_raw_string())

    def walk(self, head: str) -> Iterator[Commit]:
        """A commit and its ancestors, newest first."""
        queue, seen = [(0, head)], {head}
        while queue:
            commit = self[heapq.heappop(queue)[1]]
            yield commit
            for parent in commit.parents:
                if parent not in seen:
                    seen.add(parent)
                    heapq.heappush(queue, (-self[parent].order, parent))

    def _paint(self, left: str, rights: Iterable[str]) -> tuple[dict[str, int], list[str]]:
        """Mark which side reaches each commit, going no deeper than the common ones. Returns those too."""
        marks = dict.fromkeys(rights, _RIGHT)
        marks[left] = marks.get(left, 0) | _LEFT
        queue, common = sorted((-self[id].order, id) for id in marks), []
        while any(not marks[id] & _COMMON for _, id in queue):
            id = heapq.heappop(queue)[1]
            if marks[id] == _LEFT | _RIGHT:
                marks[id] |= _COMMON
                common.append(id)
            for parent in self[id].parents:
                if marks.get(parent, 0) | marks[id] != marks.get(parent):
                    marks[parent] = marks.get(parent, 0) | marks[id]
                    heapq.heappush(queue, (-self[parent].order, parent))
        return marks, common

    def contains(self, head: str, id: str) -> bool:
        """Whether a commit is `head` or one of its ancestors."""
        return id == head or id in self[head].parents or id in self._paint(head, [id])[1]

    def merge_bases(self, one: str, other: str) -> list[str]:
        """The newest commits that two heads share, the best first. Merges on different remotes can make it several."""
        common = self._paint(one, [other])[1]
        bases = [id for id in common if not any(rival != id and self.contains(rival, id) for rival in common)]
        best = max(bases, key=lambda id: (self[id].order, id), default=None)
        return sorted(bases, key=lambda id: (id != best, id))

    def merge_base(self, one: str, other: str) -> str | None:
        """The best common ancestor; None for unrelated histories."""
        return next(iter(self.merge_bases(one, other)), None)

    def since(self, head: str, known: Iterable[str | None]) -> list[Commit]:
        """The commits of `head` that `known` lack, parents first. A skewed clock may add some that they have."""
        marks, _ = self._paint(head, filter(None, known))
        ordered: dict[str, Commit] = {}
        stack = [head] if marks[head] == _LEFT else []
        while stack:
            commit = self[stack[-1]]
            waiting = [id for id in commit.parents if marks.get(id) == _LEFT and id not in ordered]
            if waiting:
                stack += waiting
            else:
                ordered[stack.pop()] = commit
        return list(ordered.values())

    def objects_since(self, head: str, known: Iterable[str | None]) -> dict[str, int]:
        """The objects, with their kinds, that a repository with the commits `known` needs for `head`."""
        found: dict[str, int] = {}
        for commit in self.since(head, known):
            self.trees.new_objects(commit.tree, [self[parent].tree for parent in commit.parents], found)
            found[commit.id] = COMMIT
        return found

    def copy_from(self, source: "Commits", head: str, known: Iterable[str], *, keep: bool) -> None:
        """Bring in another repository's commit, given some that are here. Without `keep` it stays in memory."""
        new = source.objects_since(head, [id for id in known if source.objects.find(id)])
        if keep:
            self.objects.copy(source.objects, new)
        else:
            for id, kind, data in source.objects.each(new):
                self.objects.add(kind, data, id)

    def verify(self, *heads: str) -> None:
        """Raise `DamagedError` unless some histories are whole. What was remembered of them is read again."""
        for head in heads:
            self.objects.verify(Commits(self.objects).objects_since(head, []))
