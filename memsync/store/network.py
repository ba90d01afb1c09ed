"""A remote behind ssh, http(s) or git://."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dulwich.client import GitClient, get_transport_and_path
from dulwich.object_format import SHA1
from dulwich.object_store import ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.pack import PackData, PackInflater, UnpackedObject
from dulwich.refs import Ref

from memsync.config import Machine
from memsync.errors import MemsyncError, RemoteError, RemoteMovedError
from memsync.keys.origins import redact
from memsync.store.commits import Commits
from memsync.store.remote import Tip, default_branch


def _branches(advertised: Mapping[Ref, ObjectID | None]) -> dict[str, str]:
    return {name.decode(): id.decode() for name, id in advertised.items() if id and name.startswith(b"refs/heads/")}


class NetworkRemote:
    """dulwich's transports, without their defaults."""

    def __init__(self, url: str, machine: Machine) -> None:
        self._url, self._machine = url, machine

    @contextmanager
    def _connected(self) -> Iterator[tuple[GitClient, bytes]]:
        try:
            client, path = get_transport_and_path(self._url)
            yield client, path.encode()
        except MemsyncError:
            raise
        except Exception as error:  # dulwich's errors have no common base.
            subject = f"remote {redact(self._url)}"
            raise RemoteError("offline", subject, redact(str(error)), "Run `memsync sync` later.") from error

    def fetch(self, commits: Commits, known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""

        def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
            return [ObjectID(id.encode()) for id in set(_branches(refs).values()) if not commits.objects.find(id)]

        def parents(id: ObjectID) -> list[ObjectID]:
            return [ObjectID(parent.encode()) for parent in commits[id.decode()].parents]

        pack = io.BytesIO()
        walker = ObjectStoreGraphWalker([ObjectID(id.encode()) for id in known], parents)
        with self._connected() as (client, path):
            result = client.fetch_pack(path, wants, walker, pack.write, protocol_version=0)
        if size := pack.tell():
            pack.seek(0)
            if keep:
                commits.objects.disk.add_thin_pack(pack.read, None)
            else:
                with PackData("fetched", SHA1, file=pack, size=size) as data:
                    for item in PackInflater.for_pack_data(data, commits.objects.disk.get_raw):
                        commits.objects.add(item.type_num, item.as_raw_string())
        branches, named = _branches(result.refs), result.symrefs.get(Ref(b"HEAD"))
        branch = default_branch(named.decode() if named else None, branches)
        return Tip(branch, branches.get(branch))

    def push(self, commits: Commits, expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        said = io.BytesIO()

        def update(refs: dict[Ref, ObjectID]) -> dict[Ref, ObjectID]:
            # dulwich would force the push.
            if _branches(refs).get(expected.branch) != expected.head:
                raise RemoteMovedError(redact(self._url))
            return {Ref(expected.branch.encode()): ObjectID(head.encode())}

        def pack(*_: Any, **__: Any) -> tuple[int, Iterator[UnpackedObject]]:
            new = commits.objects_since(head, [expected.head])
            contents = commits.objects.each(new)
            return len(new), (
                UnpackedObject(kind, sha=bytes.fromhex(id), decomp_chunks=[data]) for id, kind, data in contents
            )

        with self._connected() as (client, path):
            result = client.send_pack(path, update, pack, progress=lambda text: said.writelines([text]))
        for status in filter(None, (result.ref_status or {}).values()):
            if "failed to update ref" in status or "lock" in status:
                raise RemoteMovedError(redact(self._url))
            cause = redact(f"it refused the push: {status} {said.getvalue().decode(errors='replace')}".strip())
            remedy = "Remove what it objects to, then run `memsync sync`."
            raise RemoteError("refused", f"remote {redact(self._url)}", cause, remedy)
