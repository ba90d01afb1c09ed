"""The key of a store: an age X25519 identity, and the two values that are derived from it."""

import hmac
import re
from typing import Any

from memsync.errors import RemoteError

_IDENTITY = re.compile(r"AGE-SECRET-KEY-1[0-9A-Z]*")
KEEP_A_COPY = "Run `memsync key` and keep a copy away from this machine: without it nobody can read the remote."
GIVE_KEY = "Run `memsync key FILE`, where FILE holds what `memsync key` prints on a device that syncs."


def require_pyrage() -> Any:
    """The library, which is an extra because some platforms have no wheel of it."""
    try:
        import pyrage
    except ImportError as error:
        cause = "is not installed" if isinstance(error, ModuleNotFoundError) else f"cannot be loaded ({error})"
        remedy = "Run the installer again, or `pip install '.[encrypt]'` in memsync's source, in its environment."
        raise RemoteError("no-pyrage", "encryption", f"it needs pyrage, which {cause}", remedy) from None
    return pyrage


class Key:
    """`id` names it in public. No error or `repr` shows the secret."""

    def __init__(self, identity: Any) -> None:
        self._identity, self.secret = identity, str(identity)
        self._mac_key = hmac.digest(self.secret.encode(), b"memsync 2 mac", "sha256")
        self.id = hmac.digest(self.secret.encode(), b"memsync 2 id", "sha256").hex()

    @classmethod
    def generate(cls) -> "Key":
        """A new key."""
        return cls(require_pyrage().x25519.Identity.generate())

    @classmethod
    def parse(cls, text: str, source: str) -> "Key":
        """The one key in some text. `source` is where that came from, for the message."""
        pyrage = require_pyrage()
        # PowerShell's `>` writes UTF-16, which puts a NUL beside each letter.
        found = set(_IDENTITY.findall(text.replace("\0", "").upper()))
        if len(found) != 1:
            cause = "it holds more than one key" if found else "it holds no key, which starts with AGE-SECRET-KEY-1"
            raise RemoteError("bad-key", source, cause, GIVE_KEY)
        try:
            return cls(pyrage.x25519.Identity.from_str(found.pop()))
        except pyrage.IdentityError:
            raise RemoteError("bad-key", source, "the key in it is cut short or mistyped", GIVE_KEY) from None

    def tag(self, message: bytes) -> str:
        """The proof that a message was written with this key. Age alone lets anyone write who knows its public half."""
        return hmac.digest(self._mac_key, message, "sha256").hex()

    def encrypt(self, plain: bytes) -> bytes:
        """An age file that only this key opens."""
        return bytes(require_pyrage().encrypt(plain, [self._identity.to_public()]))

    def decrypt(self, ciphertext: bytes) -> bytes:
        """The reverse of `encrypt`. Raises ValueError."""
        pyrage = require_pyrage()
        try:
            return bytes(pyrage.decrypt(ciphertext, [self._identity]))
        except (pyrage.DecryptError, OSError) as error:  # A fault after the header comes as an I/O error.
            raise ValueError("it cannot be decrypted") from error
