"""A round's dealings with the remote. Once one has failed, the round goes on without it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from memsync.device.stores import without_token
from memsync.errors import RemoteError, RemoteMovedError
from memsync.handoffs.shelf import end_all_handoffs
from memsync.history.outgoing import make_sendable
from memsync.history.tips import last_tip, remote_digest
from memsync.keys.origins import host_of, redact
from memsync.projects.adopt import Projects
from memsync.projects.detach import withdraw
from memsync.projects.rekey import step_aside
from memsync.reports import Problem
from memsync.retrying import retrying
from memsync.round import backoff
from memsync.round.connection import Connection
from memsync.round.erasure import prepare_erasure
from memsync.round.remote import GuardedRemote
from memsync.store.remote.interface import Tip
from memsync.wording import some

_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 2.0, 2.0)


class Exchange:
    """Unless it `may_connect` and there is a remote, every step does nothing."""

    def __init__(self, projects: Projects, connection: Connection, *, may_connect: bool) -> None:
        device, store = projects.device, projects.store
        self._device, self._store, self._projects, self._connection = device, store, projects, connection
        self._remote = GuardedRemote(device, store, connection) if may_connect and device.config.remote else None
        self.sent = False
        self.failure: RemoteError | None = None
        self._reached = False  # Whether the last fetch or push succeeded.
        synced = device.sync.value.synced
        if self._remote and synced and not self._has(synced):  # Plain git moved the branch back.
            device.sync.update(synced=self._base(synced) if store.objects.find(synced) else None)
        tip = last_tip(device)
        # Where the remote is, as long as that needs no merging.
        self._tip = tip if tip and tip.head and tip.head == device.sync.value.synced else None

    @property
    def _head(self) -> str:
        assert self._store.head is not None
        return self._store.head

    @property
    def is_open(self) -> bool:
        """Whether there is a remote, and it has not failed."""
        return self._remote is not None

    @property
    def in_step(self) -> bool:
        """Whether this round has seen the remote have `HEAD`."""
        return self._reached and self._tip is not None and self._tip.head == self._head

    def _has(self, id: str) -> bool:
        return id == self._head or bool(self._store.objects.find(id) and self._store.commits.contains(self._head, id))

    def _base(self, theirs: str) -> str | None:
        return self._store.commits.merge_base(self._head, theirs)

    def _record(self, tip: Tip, **state: object) -> None:
        self._tip = tip
        self._device.sync.update(tip=(remote_digest(self._device.config.remote), *tip), **state)
        self._device.state.update(has_met_remote=True)

    def until_pushed(self, attempt: Callable[[], None]) -> None:
        """Do something that ends in a push, and do it again while other devices keep pushing first."""

        def twice() -> None:
            try:
                attempt()
            except RemoteMovedError:  # News is no fault, and needs no pause.
                attempt()

        try:
            retrying(twice, lambda error: isinstance(error, RemoteMovedError), _PAUSES, jitter=True)
        except RemoteMovedError as error:
            self._give_up(error)

    def _give_up(self, error: RemoteError) -> None:
        self._device.findings.problem(error.problem)
        self._remote, self._reached, self.failure = None, False, error
        backoff.note(self._device, error)

    @contextmanager
    def _contact(self, stage: str) -> Iterator[None]:
        self._device.progress(stage, 0, 1)
        try:
            yield
        except RemoteMovedError:
            self._tip, self._reached = None, False
            raise
        except RemoteError as error:
            self._give_up(error)
        else:
            self._reached = True
            backoff.note(self._device, None)

    def warm_up(self, *, surely: bool) -> None:
        """Start every login that a push may need at once, if one will `surely` come or there is something to send."""
        if self._remote and not self._device.disk.is_dry and (surely or self._head != self._device.sync.value.synced):
            self._connection.warm_up()

    def pull(self, *, only_for_news: bool = False) -> None:
        """Fetch the remote's head, merge it and check the result out.

        A push looks at the remote itself, so `only_for_news` waits for one to find that there is something to fetch.
        """
        if self._remote is None or (only_for_news and self._tip):
            return
        with self._contact("Fetching"):
            synced = self._device.sync.value.synced
            known = list(dict.fromkeys(filter(None, (synced, self._head))))
            tip = self._remote.fetch(known)
            withdraw(self._device, self._store, self._projects.survey, lambda: self._last_sent(synced, tip))
            self._notice_branch(tip)
            self._merge(tip, synced)

    def refuse_if_public(self) -> None:
        """Go on without the remote if anyone can read it."""
        try:
            if self._remote:
                self._remote.refuse_if_public(afresh=True)
        except RemoteError as error:
            self._give_up(error)

    def _notice_branch(self, tip: Tip) -> None:
        last = last_tip(self._device)
        if last and last.head and tip.head and last.branch != tip.branch:
            old, new = (each.branch.removeprefix("refs/heads/") for each in (last, tip))
            cause = f"its default branch is now {new}, so this device syncs that in place of {old}"
            remedy = "Each device follows at its next sync, and brings all its notes."
            self._device.findings.notice(Problem("branch-changed", self._subject, cause, remedy))

    @property
    def _subject(self) -> str:
        return f"remote {redact(self._device.config.remote)}"

    def _last_sent(self, synced: str | None, tip: Tip) -> str | None:
        """The newest commit that the remote is known to have.

        That may be later than `synced`, if a run died between its push and its record.
        """
        common = self._base(tip.head) if tip.head and tip.head != synced else None
        return synced if not common or (synced and self._store.commits.contains(synced, common)) else common

    def _merge(self, tip: Tip, synced: str | None) -> None:
        if tip.head is None or tip.head == synced:
            self._record(tip, recovered=False, restored=False)
        elif self._has(tip.head):
            is_rewound = synced and self._store.commits.contains(synced, tip.head)
            self._record(tip, synced=synced if is_rewound else tip.head)
        elif self.merge_in(tip.head):
            self._record(tip, synced=tip.head, recovered=False, restored=False)
        else:
            self._record(tip)

    def merge_in(self, theirs: str) -> bool:
        """Merge another head and check the result out. Returns whether `HEAD` now has it."""
        from memsync.history.merging import Merging  # Most rounds have nothing to merge.

        hooks = partial(step_aside, self._projects), partial(prepare_erasure, self._projects)
        return Merging(self._device, self._store, theirs, *hooks).run()

    def push(self) -> None:
        """Send `HEAD`. Raises `RemoteMovedError` if there is news to merge first."""
        if self._remote is None or self.in_step:
            return
        if self._head != self._device.sync.value.synced:
            make_sendable(self._device, self._store)
            self._projects.commit_touched()
        self._send(self._head, synced=self._head)

    def replace_history(self, root: str) -> bool:
        """Put another history on the remote, and say whether that worked. It is then fetched like any other.

        A protected branch refuses that and still takes ordinary commits, such as the one that removes the text.
        """
        remote, others = self._remote, self._connection.other_refs()
        end_all_handoffs(self._device)
        self._send(root)
        was_sent = self.is_open
        if was_sent:
            self.pull()
        elif self._device.sync.value.refused:
            self._remote = remote
        if others:
            listed = some([name.removeprefix("refs/heads/") for name in others], 10)
            cause = f"the old text may also be in its other branches and tags, which memsync leaves alone: {listed}"
            self._device.findings.notice(Problem("other-branches", self._subject, cause, "Delete them there."))
        return was_sent

    def _send(self, head: str, **state: object) -> None:
        assert self._remote is not None and self._tip is not None
        tip = self._tip
        with self._contact("Fetching" if self._device.disk.is_dry else "Sending"):
            try:
                self._remote.push(tip, head)
            except RemoteError as error:
                if error.problem.kind == "refused":
                    self._device.sync.update(refused=True)
                raise
            self.sent |= head != tip.head
            self._record(Tip(tip.branch, head), refused=False, restored=False, **state)


def hear_the_old_remote(projects: Projects) -> None:
    """After `remote URL`, merge what the old one has: a rule or a purge there must not be lost by the move."""
    device = projects.device
    if not (old := device.state.value.old_remote):
        return
    config, problems = device.config, device.findings.problems
    is_same_host = host_of(old) == host_of(config.remote)  # A token in the environment is for the new one.
    with closing(Connection(device.machine if is_same_host else without_token(device.machine))) as connection:
        device.config = config._replace(remote=old)
        try:
            Exchange(projects, connection, may_connect=True).pull()
        finally:
            device.config = config
    device.findings.take_back_problems(lambda problem: problem.stops == "remote" and problem not in problems)
    device.state.update(old_remote="")
