"""`data fetch` against a local server that is laid out as Zenodo's records are."""

import hashlib
import io
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import sweeps
from asc.data.download import releases
from asc.data.download.releases import Archive, Release, find_release
from asc.data.download.unpacking import unpack


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


@pytest.fixture
def zenodo(corpus, monkeypatch):
    files = sorted(path for path in corpus.rglob("*") if path.is_file())
    parts = {
        f"part{n}.zip": zipped({f"set/{path.relative_to(corpus)}": path.read_bytes() for path in files[n::2]})
        for n in (0, 1)
    }
    archives = [Archive(name=name, size=len(data), md5=hashlib.md5(data).hexdigest()) for name, data in parts.items()]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removeprefix("/records/7/files/")
            server.asked[name] += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(parts[name])))
            self.end_headers()
            self.wfile.write(parts[name][: 100 if server.asked[name] <= server.drops[name] else None])

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.drops, server.parts = Counter(), Counter(), parts
    server.release = Release(title="A set", record="7", licence="For tests only", archives=archives)
    server.fetch = lambda to, **options: sweeps.fetch_data(
        "set", to=to, mirror=f"http://127.0.0.1:{server.server_port}", **options
    )
    monkeypatch.setattr(releases, "find_release", lambda name: server.release)
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_dropped_connection_is_retried_and_the_corpus_is_ready(zenodo, corpus, tmp_path, capsys):
    zenodo.drops["part0.zip"] = 2
    folder = zenodo.fetch(tmp_path)
    assert zenodo.asked == {"part0.zip": 3, "part1.zip": 1}
    assert "Licence: For tests only" in capsys.readouterr().err
    assert sweeps.check_data(folder) == sweeps.check_data(corpus)


def test_finished_archives_survive_a_failure(zenodo, tmp_path):
    zenodo.drops["part1.zip"] = 6
    with pytest.raises(ConnectionError, match=r"part1\.zip did not download"):
        zenodo.fetch(tmp_path)
    assert [path.name for path in (tmp_path / "set" / "archives").iterdir()] == ["part0.zip"]
    zenodo.fetch(tmp_path)
    assert zenodo.asked == {"part0.zip": 1, "part1.zip": 7}


def test_archives_fetched_by_hand_are_checked_and_never_replaced(zenodo, tmp_path):
    (tmp_path / "part0.zip").write_bytes(zenodo.parts["part0.zip"])
    (tmp_path / "part1.zip").write_bytes(b"something else")
    with pytest.raises(
        sweeps.InputError, match=f"{hashlib.md5(b'something else').hexdigest()}.*{zenodo.release.archives[1].md5}"
    ):
        zenodo.fetch(tmp_path / "data", archives=tmp_path)
    assert (tmp_path / "part1.zip").read_bytes() == b"something else" and not zenodo.asked


def test_a_wrong_download_is_never_kept(zenodo, tmp_path):
    zenodo.parts["part0.zip"] = zenodo.parts["part1.zip"]
    with pytest.raises(ConnectionError, match="MD5"):
        zenodo.fetch(tmp_path)
    assert not list(tmp_path.rglob("*.zip"))


def test_too_little_disk_is_refused_before_any_download(zenodo, tmp_path):
    zenodo.release.archives[1].size = 10**18
    with pytest.raises(sweeps.InputError, match="GB free"):
        zenodo.fetch(tmp_path)
    assert not zenodo.asked


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"new.txt": "x", "../outside.txt": "x"}), "leave"),
        (zipped({"new.txt": "x", "mine.txt": "theirs"}), "differ"),
        (zipped({"new.txt": "x" * 100})[:-30], "broken"),
        (zipped({"new.txt": "x" * 100}).replace(b"xxxx", b"xyxx", 1), "broken"),
    ],
    ids=["escaping path", "changed file", "truncated", "corrupted"],
)
def test_a_bad_archive_changes_nothing(tmp_path, content, message):
    (folder := tmp_path / "corpus").mkdir()
    (folder / "mine.txt").write_text("mine")
    (tmp_path / "bad.zip").write_bytes(content)
    with pytest.raises(sweeps.InputError, match=message):
        unpack(tmp_path / "bad.zip", folder)
    assert {path.name for path in tmp_path.rglob("*")} == {"corpus", "mine.txt", "bad.zip"}
    assert (folder / "mine.txt").read_text() == "mine"


def test_the_known_releases():
    sizes = {name: len(find_release(name).archives) for name in ("tut2018", "tau2019", "TAU2020", "tau2022", "cas2023")}
    assert list(sizes.values()) == [9, 13, 18, 18, 1]
    with pytest.raises(sweeps.InputError, match="tut2018"):
        find_release("tut2017")
