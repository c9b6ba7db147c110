"""Atomic file writes."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

_OWNER_ONLY_MODE = 0o600


def validate_output_path(path: str | os.PathLike[str]) -> Path:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(
            f"Cannot write {os.fspath(path)}: it is a directory or a device, not a regular file."
        )
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {os.fspath(path)}: its directory does not exist.")
    return target


def write_atomically(path: str | os.PathLike[str], write: Callable[[Path], object]) -> None:
    """Call `write` on a temporary path, then rename it to `path`, so that a failure leaves an existing file intact.

    The temporary file has the final name, in a sibling directory, because archives record their own file name.
    """
    target = validate_output_path(path)
    temporary_directory = target.with_name(f".truecurve-{secrets.token_hex(6)}")
    temporary_path = temporary_directory / target.name
    temporary_directory.mkdir()
    try:
        if target.exists():
            temporary_path.touch(_OWNER_ONLY_MODE)
        write(temporary_path)
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            _copy_permissions(target, temporary_path)
        temporary_path.replace(target)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and group of `source`. If the group cannot be set, clear the group permission bits."""
    source_stat = source.stat()
    mode = stat.S_IMODE(source_stat.st_mode)
    if destination.stat().st_gid != source_stat.st_gid:
        try:
            shutil.chown(destination, group=source_stat.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    destination.chmod(mode)
