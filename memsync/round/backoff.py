"""Unattended rounds leave a remote alone for as long as it asked, and for longer after each refusal of credentials.

Servers lock out those who keep knocking.
"""

from dataclasses import replace

from memsync.device.device import Device
from memsync.device.state import Refusal
from memsync.errors import RemoteError
from memsync.history.tips import remote_digest
from memsync.store.remote.interface import RateLimitedError, ReadOnlyError

_FIRST_WAIT, _LONGEST_WAIT = 20 * 60, 12 * 3600


def _attempt(device: Device) -> str:
    """What is being tried, and with what. A job has another ssh agent or none, and must not silence the hooks."""
    means = [device.machine.environ.get(name, "") for name in ("SSH_AUTH_SOCK", "MEMSYNC_TOKEN")]
    return remote_digest(ascii([device.config.remote, *means]))


def is_waiting(device: Device) -> bool:
    """Whether this round should leave the remote alone. If so, the refusal is reported again."""
    refusals = device.state.value.refused_credentials
    last = refusals.get(_attempt(device)) if refusals else None
    if not (last and device.machine.unattended):
        return False
    wait = last.asked or _FIRST_WAIT * 2 ** min(last.count - 1, 16)
    is_early: bool = 0 <= device.now() - last.time < min(wait, _LONGEST_WAIT)
    if is_early:
        device.findings.problem(replace(last.problem, stops="remote"))
    return is_early


def note(device: Device, error: RemoteError | None) -> None:
    """Remember how an attempt on the remote ended. Credentials that may read are not refused: notes must arrive."""
    since = device.now() - 2 * _LONGEST_WAIT  # Each login has a new agent, so most attempts never come again.
    refusals = {attempt: each for attempt, each in device.state.value.refused_credentials.items() if each.time > since}
    last = refusals.pop(_attempt(device), None) if refusals else None
    if error is None or isinstance(error, ReadOnlyError):
        device.state.update(refused_credentials=refusals)
        return
    asked = error.seconds if isinstance(error, RateLimitedError) else 0.0
    if asked or (error.problem.kind == "credentials" and device.machine.unattended):
        refusal = Refusal(device.now(), last.count + 1 if last else 1, error.problem, asked)
        device.state.update(refused_credentials={**refusals, _attempt(device): refusal})
