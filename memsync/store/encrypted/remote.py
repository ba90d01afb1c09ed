"""The `Remote` that encrypts. To its caller it has the store's commits; the remote inside it has only outer ones."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from memsync.disk.cache import Cache
from memsync.errors import DamagedError, RemoteError, RemoteMovedError
from memsync.reports import Problem
from memsync.store.commits import Commits
from memsync.store.encrypted.key import KEEP_A_COPY, Key
from memsync.store.encrypted.keyring import Keyring
from memsync.store.encrypted.mirror import Mirror
from memsync.store.encrypted.outer import Link, chain, seal
from memsync.store.encrypted.reading import missing_packs, take_in
from memsync.store.encrypted.thin import TooLargeError, write_packs
from memsync.store.encrypted.verdict import REPAIR, Holds, Verdict, judge, refusal
from memsync.store.lineage import replaced_commits
from memsync.store.remote.interface import Tip

_NO_HEAD = "0" * 40


class _View(NamedTuple):
    """The remote as last read: its outer head, and the store's head in that."""

    branch: str
    outer: str | None
    inner: str | None
    # The id of the key that a push may continue it with; "" if it holds nothing; None if it must be replaced.
    key: str | None


class EncryptedRemote:
    """`digest` stands for the remote's address, and `last` is the store's head that it was last known to have."""

    def __init__(
        self,
        mirror: Mirror,
        keyring: Keyring,
        cache: Cache,
        *,
        digest: str,
        last: str | None,
        notice: Callable[[Problem], None],
    ) -> None:
        self._mirror, self._keyring, self._cache = mirror, keyring, cache
        self._digest, self._last, self._notice = digest, last, notice
        remembered = cache.get("encrypted", digest)
        self._view = _View(*remembered) if remembered and not self.is_replacing else None

    @property
    def is_replacing(self) -> bool:
        """Whether an `encrypt` has yet to replace the remote's history."""
        state = self._keyring.state.value
        return self._keyring.is_changing or state.converting == self._digest or state.condemned is not None

    def close(self) -> None:
        """Release the mirror's files. The remote inside it stays open."""
        self._mirror.close()

    def look(self, keys: Sequence[Key]) -> tuple[Tip, Verdict]:
        """Fetch the outer commits, and judge them."""

        def look() -> tuple[Tip, Verdict]:
            tip, was_ours = self._mirror.fetch(), self._keyring.state.value.verified == self._digest
            return tip, judge(self._mirror.commits, tip.head, keys, self._keyring, was_ours=was_ours)

        return self._mirror.mending(look)

    def fetch(self, commits: Commits, known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""
        self._remember(None)
        view = self._mirror.mending(lambda: self._read(commits, known, keep))
        if view.key is not None and self._has_lost_commits(commits, view.inner):
            cause = (
                f"it was {'put back to an earlier state' if view.inner else 'emptied'}, so this device fills it again"
            )
            self._notice(Problem("rewound", self._mirror.subject, cause, "No note was lost."))
        self._remember(view)
        return Tip(view.branch, view.inner)

    def _read(self, store: Commits, known: Collection[str], keep: bool) -> _View:
        tip, verdict = self.look(self._keyring.for_reading())
        state = self._keyring.state
        if tip.head is None or verdict.holds is Holds.NOTHING:
            return _View(*tip, None, "")
        if tip.head == state.value.condemned:
            return _View(*tip, self._salvage(verdict, store, keep), None)
        if verdict.holds is Holds.PLAIN and state.value.converting == self._digest:
            store.copy_from(self._mirror.commits, tip.head, known, keep=keep)
            return _View(*tip, tip.head, None)
        if verdict.holds is not Holds.OURS or verdict.key is None:
            state.update(condemned=None)  # What a person condemned is no longer what is there.
            raise refusal(verdict.holds, self._mirror.subject)
        try:
            head, is_news = self._open(verdict, store, keep)
        except ValueError as error:
            raise RemoteError(
                "forged", self._mirror.subject, f"what it holds fails its check ({error})", REPAIR
            ) from error
        if is_news and state.value.only_here == verdict.key.id:
            state.update(only_here="")
        self._found_under(verdict.key)
        return _View(*tip, head, verdict.key.id)

    def _open(self, verdict: Verdict, store: Commits, keep: bool) -> tuple[str, bool]:
        assert verdict.key and verdict.genuine
        missing = missing_packs(self._mirror.commits, verdict.key, verdict.genuine, store)
        if missing.packs:
            take_in(store, missing, keep=keep)
        return missing.head, bool(missing.packs)

    def _salvage(self, verdict: Verdict, store: Commits, keep: bool) -> str | None:
        """What other devices sent before the damage may be nowhere else."""
        for commit in chain(self._mirror.commits, verdict.genuine):
            with suppress(ValueError):
                return self._open(verdict._replace(genuine=commit.id), store, keep)[0]
        return None

    def _found_under(self, key: Key) -> None:
        """The remote is whole, and encrypted with this key. So whatever was under way to that end is done."""
        keyring, coming = self._keyring, self._keyring.next
        keyring.state.update(verified=self._digest, converting="", condemned=None)
        if coming is None or coming.id == key.id:
            keyring.use(key)
        if coming and coming.id == key.id:
            cause = "it has a new key. Every other device stops syncing until it is given that with `memsync key FILE`"
            self._notice(Problem("new-key", self._mirror.subject, cause, KEEP_A_COPY))

    def _has_lost_commits(self, store: Commits, head: str | None) -> bool:
        last = self._last
        if last is None or last == head or not store.objects.find(last):
            return False
        return head is None or not (store.contains(head, last) or last in replaced_commits(store.walk(head)))

    def _remember(self, view: _View | None) -> None:
        self._view, self._last = view, view.inner if view else self._last
        self._cache.put("encrypted", self._digest, tuple(view) if view and view.key else None)

    def push(self, commits: Commits, expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        key, view = self._keyring.for_writing(), self._view
        if view is None or Tip(view.branch, view.inner) != expected or view.outer != self._mirror.head:
            raise RemoteMovedError("")  # Only a fetch can tell which outer commit to build on.
        if view.key and view.key != key.id and not self._keyring.is_changing:
            raise RemoteMovedError("")  # It was read with a key that this device no longer has.
        try:
            outer = view.outer
            if outer is None or head != view.inner or view.key != key.id:
                outer = self._seal(commits, view, key, head)
            self._mirror.remote.push(self._mirror.commits, Tip(view.branch, view.outer), outer)
            if outer != view.outer:
                self._found_under(key)
                self._mirror.move(outer)
        except DamagedError as error:
            self._mirror.discard_if_damaged(error)
            raise RemoteMovedError("") from error
        self._remember(_View(view.branch, outer, head, key.id))

    def _seal(self, store: Commits, view: _View, key: Key, head: str) -> str:
        """Add an outer commit for each pack. Only the last names a head, so no other can pass for a whole push."""
        continues = view.key == key.id and view.inner is not None and store.contains(head, view.inner)
        try:
            *parts, last = write_packs(store, head, view.inner if continues else None)
        except TooLargeError as error:
            remedy = "Remove what is too large, and run `memsync forget` to start history again."
            raise RemoteError("too-large", self._mirror.subject, f"it cannot be sent: {error}", remedy) from error
        # A forge's first commit stays, since its branch may allow no forced push.
        outer, is_full = view.outer if continues or view.key == "" else None, not continues

        def add(named: str, pack: bytes) -> str:
            return seal(self._mirror.commits, key, Link(is_full, outer, key.encrypt(f"{named}\n".encode() + pack)))

        for part in parts:
            outer, is_full = add(_NO_HEAD, part), False
        return add(head, last)
