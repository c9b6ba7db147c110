"""`write_atomically`."""

import os
import stat

import pytest

from truecurve.common.atomic import write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
@pytest.mark.parametrize("old_mode", [0o600, 0o640, 0o666])
def test_permissions_never_exceed_those_of_replaced_file(tmp_path, old_mode):
    target = tmp_path / "private.csv"
    target.write_text("old")
    target.chmod(old_mode)

    def write_content(temporary_path):
        temporary_path.write_bytes(b"new")
        assert get_mode(temporary_path) & ~old_mode == 0

    write_atomically(target, write_content)
    assert (target.read_text(), get_mode(target)) == ("new", old_mode)


@posix_only
def test_new_file_has_default_mode(tmp_path):
    (tmp_path / "default").touch()
    write_atomically(tmp_path / "new", lambda temporary_path: temporary_path.write_text("new"))
    assert get_mode(tmp_path / "new") == get_mode(tmp_path / "default")


def test_failed_write_leaves_only_original_file(tmp_path):
    def write_content(temporary_path):
        temporary_path.write_text("half")
        raise OSError("full")

    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"):
        write_atomically(tmp_path / "a", write_content)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix_only
def test_replaced_file_preserves_group(tmp_path):
    target = tmp_path / "shared.csv"
    target.touch(0o640)
    other_group_ids = {1} if os.geteuid() == 0 else set(os.getgroups()) - {target.stat().st_gid}
    if not other_group_ids:
        pytest.skip("needs a user with two groups")
    os.chown(target, -1, min(other_group_ids))
    write_atomically(target, lambda temporary_path: temporary_path.write_text("new"))
    assert target.stat().st_gid == min(other_group_ids)
