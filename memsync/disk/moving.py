"""Moving a folder and copying a file, as durably as `atomic` writes one."""

import errno
import os
import shutil

from memsync.disk.atomic import in_the_name_of, make_folder, replace, staged, sync_folder, temporary_for, unused_name


def move_folder(source: str, target: str) -> None:
    """Move a folder, or a symlink to one. It is whole in at least one place at every moment."""
    make_folder(os.path.dirname(target))
    try:
        replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_between_disks(source, target)
    sync_folder(os.path.dirname(source))


def _move_between_disks(source: str, target: str) -> None:
    # Renamed first, so that nobody goes on writing to it while it is copied.
    leaving = unused_name(f"{source}.memsync-retired")
    replace(source, leaving)
    shutil.move(leaving, target, copy_function=copy_file)


def copy_file(source: str, target: str) -> None:
    """Copy a file of any size, keeping its age."""
    with open(source, "rb") as file, in_the_name_of(target):
        status = os.fstat(file.fileno())
        with staged(temporary_for(target), iter(lambda: file.read(1 << 20), b"")) as temporary:
            os.utime(temporary, ns=(status.st_atime_ns, status.st_mtime_ns))
            replace(temporary, target)
