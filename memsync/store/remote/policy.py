"""Git's settings that forbid a connection, or ask for a safeguard that memsync lacks. None is ever ignored."""

from collections.abc import Iterator, Mapping

from memsync.store.remote.address import Address
from memsync.store.remote.failures import Fault
from memsync.store.remote.gitconfig import GitConfig, is_true

_REMEDY = "Use an ssh address, or unset that for the store with `git config` there; then run `memsync sync`."


def check_settings(address: Address, environ: Mapping[str, str], config: GitConfig) -> None:
    """Raise a `Fault` that names the first such setting."""
    for name in _forbidding(address, environ, config):
        raise Fault("git-setting", f"{name} forbids this address", "Change either, then run `memsync sync`.")
    for name in _unhonoured(address, environ, config):
        raise Fault("git-setting", f"{name} is set, and memsync cannot honour it", _REMEDY)
    if address.scheme == "https" and config.failure:
        cause = f"git's settings, which may ask for a safeguard, cannot be read: {config.failure}"
        raise Fault("git-setting", cause, "Correct them, then run `memsync sync`.")


def _forbidding(address: Address, environ: Mapping[str, str], config: GitConfig) -> Iterator[str]:
    if "GIT_ALLOW_PROTOCOL" in environ:
        if address.scheme not in environ["GIT_ALLOW_PROTOCOL"].split(":"):
            yield "GIT_ALLOW_PROTOCOL"
    elif own := config.get("protocol", "allow", address.scheme):
        if own.lower() == "never":
            yield f"protocol.{address.scheme}.allow"
    elif config.get("protocol", "allow").lower() == "never":
        yield "protocol.allow"
    if address.password and config.get("transfer", "credentialsinurl").lower() == "die":
        yield "transfer.credentialsInUrl"


def _unhonoured(address: Address, environ: Mapping[str, str], config: GitConfig) -> Iterator[str]:
    if address.scheme == "git":
        if environ.get("GIT_PROXY_COMMAND"):
            yield "GIT_PROXY_COMMAND"
        proxy, _, domain = config.get("core", "gitproxy").partition(" for ")
        if proxy not in ("", "none") and address.host.endswith(domain):
            yield "core.gitProxy"
    if address.scheme == "https":
        if config.http("pinnedpubkey", address):
            yield "http.pinnedPubkey"
        if is_true(config.http("schannelcheckrevoke", address) or ""):
            yield "http.schannelCheckRevoke"
    if address.scheme.startswith("http") and address.host in (config.http("curloptresolve", address) or ""):
        yield "http.curloptResolve"
