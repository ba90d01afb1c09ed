"""`encrypt` and `key`. Each checks the remote and records what is to happen; any round then carries that out."""

from collections.abc import Sequence
from contextlib import closing

from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError, RemoteError
from memsync.handoffs.shelf import end_all_handoffs
from memsync.history.tips import remote_digest
from memsync.keys.origins import redact
from memsync.reports import Problem, Report, SyncReport
from memsync.round.encryption import encrypted, keyring_of, mark_encrypted
from memsync.round.options import Options
from memsync.round.report import drop_remote_problems
from memsync.round.steps import Round, run_round
from memsync.store.encrypted.key import GIVE_KEY, KEEP_A_COPY, Key, require_pyrage
from memsync.store.encrypted.keyring import Keyring
from memsync.store.encrypted.verdict import Holds, Verdict, refusal
from memsync.store.layout import says_encrypted
from memsync.store.remote.interface import Tip, other_refs
from memsync.store.remote.opening import open_remote
from memsync.store.repository import Store
from memsync.wording import some

_ANOTHER_KEY = (Holds.OTHER_KEY, Holds.OLD_KEY)


def get_key(machine: Machine) -> str:
    """The key, which is all that it takes to read the remote."""
    with opened(machine, dry_run=True) as (device, store):
        keyring = keyring_of(device)
        if key := keyring.current:
            return key.secret
        if is_encrypted(store):
            return keyring.for_writing().secret
        raise MemsyncError("no-key", "memory", "it is not encrypted, so there is no key", "Run `memsync encrypt`.")


def set_key(machine: Machine, key: str) -> Report:
    """Give this device the key. One that the remote shows to be wrong is refused, and changes nothing."""
    given = Key.parse(key, "the key's file")
    with opened(machine) as (device, store):
        url = device.config.remote
        if url and not is_encrypted(store):  # A key turns encryption on for good, so the remote has to answer.
            _look(device, url, [given])
        give_key(device, url, given)
        device.disk.do(drop_remote_problems, device)
        return Report(notices=device.findings.notices)


def encrypt(machine: Machine, *, new_key: bool = False, repair: bool = False) -> SyncReport:
    """Replace the remote's history with ciphertext. The store's history is kept, inside.

    `new_key` shuts out every device that has only the old one. `repair` replaces a remote that fails its check,
    and with `new_key` also one whose key is lost.
    """

    def prepare(device: Device, store: Store) -> None:
        if not device.config.remote:
            raise MemsyncError("usage", "memory", "it has no remote", "Run `memsync migrate --remote URL --encrypt`.")
        try:
            if new_key or repair:
                _prepare_replacement(device, store, new_key=new_key, repair=repair)
            else:
                _prepare_conversion(device)
        except RemoteError as error:
            raise _not_begun(error.problem, is_encrypted(store), new_key=new_key, repair=repair) from error

    def finish(round: Round) -> None:
        device = round.device
        mark_encrypted(device, round.store)  # A store with nothing of its own has taken the remote's head as it was.
        round.exchange.push()
        if not round.exchange.in_step or keyring_of(device).is_changing:
            remedy = "Every sync tries again, and this device sends nothing until one succeeds."
            device.findings.problem(Problem("not-replaced", _subject(device), "its history was not replaced", remedy))
        elif repair:
            cause = "it was replaced with this device's history"
            device.findings.notice(Problem("replaced-remote", _subject(device), cause))

    return run_round(machine, Options(), finish, before=prepare)


def _not_begun(problem: Problem, was_encrypted: bool, *, new_key: bool, repair: bool) -> RemoteError:
    """The remote's usual remedy is a sync, which would go out as before."""
    command = f"`memsync encrypt{' --new-key' * new_key}{' --repair' * repair}`"
    remedy = problem.remedy.replace("`memsync sync`", command)
    if (new_key or not was_encrypted) and (remedy != problem.remedy or problem.kind == "no-repository"):
        how = "under the old key" if was_encrypted else "unencrypted"
        remedy += f" Until {command} has worked, notes go out {how}."
    return RemoteError(problem.kind, problem.subject, problem.cause, remedy)


def is_encrypted(store: Store) -> bool:
    """Whether a store is sent only as ciphertext."""
    return says_encrypted(store.marker(store.snapshot))


def _subject(device: Device) -> str:
    return f"remote {redact(device.config.remote)}"


def _look(device: Device, url: str, keys: Sequence[Key]) -> tuple[Tip, Verdict]:
    """A remote's outer head, and what that holds."""
    plain = open_remote(url, device.machine, crashed=device.crashed)
    with closing(plain), closing(encrypted(device, plain, url)) as remote:
        return remote.look(keys)


def _glance(device: Device, url: str, keys: Sequence[Key]) -> Holds | None:
    """What a remote holds, if it answers. The first round that reaches it checks again."""
    try:
        return _look(device, url, keys)[1].holds if url else None
    except RemoteError:
        return None


def _usable_keys(keyring: Keyring) -> list[Key]:
    require_pyrage()
    try:
        return keyring.for_reading()
    except RemoteError:
        return []


def _make_first_key(device: Device, keyring: Keyring) -> None:
    if keyring.current is None:
        keyring.make(as_next=False)
    key = keyring.for_writing()
    if not keyring.is_changing:
        keyring.use(key)  # It may be in MEMSYNC_KEY, which scheduled rounds do not have.
    if key.id == keyring.state.value.only_here and not device.disk.is_dry:
        cause = "a key was made. Give it to each other device with `memsync key FILE` or `migrate --key FILE`"
        device.findings.notice(Problem("new-key", device.layout.shorten(keyring.path), cause, KEEP_A_COPY))


def _prepare_conversion(device: Device) -> None:
    keyring, url = keyring_of(device), device.config.remote
    tip, (holds, _, _) = _look(device, url, _usable_keys(keyring))
    if holds is Holds.OURS:
        device.findings.notice(Problem("encrypted", _subject(device), "it is encrypted already"))
        _make_first_key(device, keyring)
        return
    if holds not in (Holds.NOTHING, Holds.PLAIN):
        raise refusal(holds, _subject(device))
    with closing(open_remote(url, device.machine, crashed=False)) as remote:
        others = other_refs(remote, tip.branch)
    keyring.state.update(converting=remote_digest(url))  # Before the key, which is what turns encryption on.
    _make_first_key(device, keyring)
    if holds is Holds.PLAIN:
        cause = "its host may keep hidden copies and backups of what it was sent before it was encrypted"
        remedy = "Once every device has the key, delete the repository, make it again and run `memsync sync`."
        if others:
            cause += f". memsync leaves its other branches and tags alone: {some(others)}"
        device.findings.notice(Problem("encrypted", _subject(device), cause, remedy))


def _prepare_replacement(device: Device, store: Store, *, new_key: bool, repair: bool) -> None:
    keyring = keyring_of(device)
    if not (is_encrypted(store) or keyring.current):
        raise MemsyncError("usage", "memory", "it is not encrypted", "Run `memsync encrypt`.")
    keys = _usable_keys(keyring) if new_key and repair else keyring.for_reading()
    tip, (holds, _, remotes_key) = _look(device, device.config.remote, keys)
    replaceable = [Holds.NOTHING, Holds.OURS]
    replaceable += [Holds.FORGED, Holds.OLD_KEY, Holds.NEWER_FORMAT] if repair else []
    # With the old key, a device that missed a change of key would let the lost laptop in again.
    replaceable += [Holds.OTHER_KEY] if repair and new_key else []
    if holds not in replaceable:
        raise refusal(holds, _subject(device))
    if new_key and not keyring.is_changing:
        if keys:  # It may be only in MEMSYNC_KEY, and only one that is on the disk is retired.
            keyring.use(remotes_key or keys[0])
        end_all_handoffs(device)
        keyring.make(as_next=True)
    if repair:
        keyring.state.update(condemned=tip.head)


def start_encrypted(device: Device, url: str) -> None:
    """For `migrate --encrypt`: make a key, unless this device or the remote has one."""
    keyring = keyring_of(device)
    holds = _glance(device, url, _usable_keys(keyring))
    if holds is Holds.PLAIN:
        remedy = "Nothing was changed. Run `memsync migrate` without --encrypt, then `memsync encrypt`."
        raise MemsyncError(
            "not-encrypted", f"remote {redact(url)}", "it already holds memory that is not encrypted", remedy
        )
    if holds not in _ANOTHER_KEY:
        _make_first_key(device, keyring)


def give_key(device: Device, url: str, key: Key) -> None:
    """Make a key this device's, unless the remote at `url` shows it to be wrong."""
    holds, subject = _glance(device, url, [key]), f"remote {redact(url)}"
    if holds in _ANOTHER_KEY:
        raise MemsyncError("wrong-key", subject, "it is encrypted with another key than the one given", GIVE_KEY)
    if holds is Holds.PLAIN:
        remedy = "Nothing was changed. Join it with no key and no MEMSYNC_KEY; `memsync encrypt` then encrypts it."
        raise MemsyncError("not-encrypted", subject, "a key was given, but it is not encrypted", remedy)
    keyring_of(device).use(key)
    if url and holds is None:
        cause = "it cannot be reached, so the key has not been tried"
        device.findings.notice(Problem("untried-key", subject, cause, "`memsync sync` tries it."))


def set_up_encryption(device: Device, url: str, *, start: bool, key: str | None) -> None:
    """What `migrate` does before it sets the remote, so that no kill can leave a device that sends in the clear."""
    keyring = keyring_of(device)
    given = Key.parse(key, "the key's file") if key is not None else None
    if given is None and device.disk.read(keyring.path) is None:
        given = keyring.offered
    try:
        if given:
            give_key(device, url, given)
        elif start:
            start_encrypted(device, url)
    except MemsyncError as error:
        if error.problem.kind != "wrong-key":
            raise
        device.findings.problem(error.problem)  # The notes are committed here all the same.
