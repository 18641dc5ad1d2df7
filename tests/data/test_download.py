"""Downloads, against a server that the test starts on this machine."""

import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from sggnets import InputError
from sggnets.data.benchmarks import download
from sggnets.data.sources import read_dataset
from sggnets.ops.cache import cache_folder


def archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        for seed, name in enumerate(("a", "b")):
            with zipped.open(f"toy/{name}/1.xyz", "w") as file:
                np.savetxt(file, np.random.default_rng(seed).random((40, 3)))
    return buffer.getvalue()


ARCHIVE = archive()


@pytest.fixture
def mirrors(monkeypatch):
    """Call it with the mirrors' behaviours to make "toy" the only benchmark; it gives the log."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if self.path == "/dead":
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(ARCHIVE)))
            self.end_headers()
            return self.wfile.write(
                {"/good": ARCHIVE, "/cut": ARCHIVE[:99], "/corrupt": ARCHIVE[::-1]}[self.path]
            )

        def log_message(self, *_):
            pass

    def offer(*paths, must_accept=False):
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{path}" for path in paths)
        checksum = f"sha256:{hashlib.sha256(ARCHIVE).hexdigest()}"
        source = download.Source("toy.zip", checksum, urls, "For toys only.", must_accept)
        monkeypatch.setattr(download, "SOURCES", {"toy": source})
        return requests

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield offer
        server.shutdown()


def test_bad_mirrors_are_passed_over_and_the_result_is_kept(mirrors):
    requests = mirrors("dead", "cut", "corrupt", "good")
    assert read_dataset("toy").class_names == read_dataset("Toy").class_names == ["a", "b"]
    assert requests == ["/dead", "/cut", "/corrupt", "/good"]


def test_without_a_mirror_it_says_what_to_put_where(mirrors):
    requests = mirrors("cut", "corrupt")
    with pytest.raises(InputError, match=r"wrong checksum.*Fetch toy\.zip.*benchmarks"):
        read_dataset("toy")
    assert not list((cache_folder() / "benchmarks").iterdir())
    (cache_folder() / "benchmarks" / "toy.zip").write_bytes(ARCHIVE)
    assert read_dataset("toy").class_names == ["a", "b"]
    assert len(requests) == 2


def test_terms_come_before_any_request(mirrors, capsys):
    requests = mirrors("good", must_accept=True)
    with pytest.raises(InputError, match="accept_terms"):
        read_dataset("toy")
    assert (requests, "For toys only." in capsys.readouterr().err) == ([], True)
    assert read_dataset("toy", accept_terms=True).class_names == ["a", "b"]


def test_an_archive_on_disk(tmp_path):
    (tmp_path / "toy.zip").write_bytes(ARCHIVE)
    assert read_dataset(tmp_path / "toy.zip").class_names == ["a", "b"]
    (tmp_path / "toy.zip").write_bytes(ARCHIVE[:500])
    with pytest.raises(InputError, match=r"toy\.zip.*whole zip"):
        read_dataset(tmp_path / "toy.zip")


def test_a_set_without_a_mirror_names_its_files():
    with pytest.raises(InputError, match=r"_subcategories\.txt.*drive\.google\.com.*into"):
        read_dataset("fg3d")


def tar(path, *entries):
    with tarfile.open(path, "w:gz") as tarred:
        for name, kind in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.linkname = kind, 0o4000, "../elsewhere"
            entry.size = 4 if kind == tarfile.REGTYPE else 0
            tarred.addfile(entry, io.BytesIO(b"text"))
    return path


def test_a_tar_archive_gives_plain_files_inside_its_folder(tmp_path):
    entries = (".", tarfile.DIRTYPE), ("./a/b.xyz", tarfile.REGTYPE), ("/c.xyz", tarfile.REGTYPE)
    folder = download.unpacked(tar(tmp_path / "a.tgz", *entries))
    assert (folder / "a/b.xyz").read_text() == (folder / "c.xyz").read_text() == "text"
    assert (folder / "c.xyz").stat().st_mode & 0o4600 == 0o600


@pytest.mark.parametrize(
    "entry",
    [
        ("../../escaped", tarfile.REGTYPE),
        ("a/../../../escaped", tarfile.DIRTYPE),
        ("escaped", tarfile.SYMTYPE),
        ("escaped", tarfile.LNKTYPE),
        ("escaped", tarfile.FIFOTYPE),
    ],
)
def test_other_tar_entries_are_refused(tmp_path, entry):
    with pytest.raises(InputError, match=r"a\.tgz.*escaped"):
        download.unpacked(tar(tmp_path / "a.tgz", entry))
    assert not list((cache_folder() / "archives").iterdir())
