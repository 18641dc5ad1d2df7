import pytest

from sggnets.io.files import replacing, write_atomically


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a").write_text("old")

    def fail():
        with replacing(path) as temporary:
            temporary.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full") as raised:
        fail()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    assert raised.value.filename == str(path)


def test_the_longest_name_can_be_written(tmp_path):
    write_atomically(path := tmp_path / ("a" * 250 + ".ply"), b"new")
    assert path.read_bytes() == b"new"
