"""`data fetch` against a local server that is laid out as Zenodo's records are."""

import hashlib
import io
import re
import shutil
import threading
import time
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

import sweeps
from asc.data.download import releases, transfer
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
            name, start = self.path.rpartition("/")[2], int(self.headers.get("Range", "bytes=0-")[6:-1])
            server.asked[name] += 1
            server.requests.append((self.path, start, self.headers["User-Agent"], time.monotonic()))
            if server.asked[name] <= server.throttles[name]:
                self.send_response(429)
                self.send_header("Retry-After", "1")
                return self.end_headers()
            rest = parts[name][start * server.resumes :]
            self.send_response(206 if start and server.resumes else 200)
            self.send_header("Content-Length", str(len(rest)))
            self.end_headers()
            return self.wfile.write(rest[: server.sent if server.asked[name] <= server.drops[name] else None])

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.drops, server.parts = Counter(), Counter(), parts
    server.throttles, server.requests, server.resumes, server.sent = Counter(), [], True, 100
    server.release = Release(title="A set", record="7", licence="For tests only", archives=archives)
    server.fetch = lambda to, **options: sweeps.fetch_data(
        "set", to=to, mirror=f"http://127.0.0.1:{server.server_port}", **options
    )
    monkeypatch.setattr(releases, "find_release", lambda name: server.release)
    monkeypatch.setattr(transfer, "FIRST_PAUSE_SECONDS", 0)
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


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_archive_goes_on_where_it_broke(zenodo, tmp_path, resumes):
    zenodo.drops["part0.zip"], zenodo.sent, zenodo.resumes = 2, transfer.CHUNK + 10, resumes
    zenodo.fetch(tmp_path)
    assert [start for _, start, *_ in zenodo.requests[:3]] == [0, transfer.CHUNK, (1 + resumes) * transfer.CHUNK]
    assert (tmp_path / "set/archives/part0.zip").read_bytes() == zenodo.parts["part0.zip"]


def test_it_names_itself_and_waits_as_long_as_it_is_asked_to(zenodo, tmp_path):
    zenodo.throttles["part0.zip"] = 1
    zenodo.fetch(tmp_path)
    (*_, agent, first), (*_, second), _ = zenodo.requests
    assert agent.startswith("scenesweep/") and second - first >= 1


def test_an_archive_without_a_checksum_must_have_its_size(zenodo, tmp_path):
    zenodo.release.archives[0].md5, zenodo.parts["part0.zip"] = None, zipped({"other.txt": "x"})
    with pytest.raises(ConnectionError, match=f"the release's has {zenodo.release.archives[0].size:,}"):
        zenodo.fetch(tmp_path)


def test_deleted_files_come_back_and_only_their_archive_is_fetched(zenodo, tmp_path):
    folder = zenodo.fetch(tmp_path)
    shutil.rmtree(folder / "archives")
    zenodo.fetch(tmp_path)
    assert zenodo.asked.total() == 2
    (lost := next(folder.rglob("*.wav"))).unlink()
    zenodo.fetch(tmp_path)
    assert lost.exists() and zenodo.asked.total() == 3


@pytest.mark.slow
def test_the_manuals_quick_starts_reach_a_plan_on_the_real_lists(zenodo, public_data, tmp_path):
    def fetched(name, files):
        zenodo.parts["all.zip"], real = zipped(files), find_release(name)
        archive = Archive(name="all.zip", size=len(zenodo.parts["all.zip"]), md5=None)
        zenodo.release = real.model_copy(update={"archives": [*(one for one in real.archives if one.github), archive]})
        return zenodo.fetch(tmp_path / name)

    def stand_ins(listing, form):
        return {form.format(name): name for name in pd.read_csv(listing, sep="[\t,]", engine="python")["filename"]}

    cas, tau = (public_data / "lists" / name for name in ("cas2023", "tau2020-mobile"))
    zenodo.parts |= {path.name: path.read_bytes() for path in cas.glob("*.csv")}
    scenes = fetched("cas2023", stand_ins(cas / "ICME2024_ASC_dev_label.csv", "dev/{}.wav"))
    assert re.fullmatch(r"/JishengBai/ICME2024ASC/[0-9a-f]{40}/data/ICME2024_ASC_dev_label.csv", zenodo.requests[0][0])
    lists = {f"TAU/{path.relative_to(tau)}": path.read_bytes() for path in tau.rglob("*.csv")}
    devices = fetched("tau2020", lists | stand_ins(tau / "meta.csv", "TAU/{}"))
    planned = sweeps.plan("semi-supervised", data=scenes, pretrain_data=devices, out=tmp_path / "runs")
    assert planned["remaining"] == sweeps.plan("semi-supervised")["trainings"]
    assert sweeps.plan("table1", data=devices, out=tmp_path / "runs")["remaining"] == 500


def test_finished_archives_survive_a_failure(zenodo, tmp_path):
    zenodo.drops["part1.zip"] = 9
    with pytest.raises(ConnectionError, match=r"part1\.zip did not download"):
        zenodo.fetch(tmp_path)
    assert [path.name for path in (tmp_path / "set" / "archives").glob("*.zip")] == ["part0.zip"]
    zenodo.fetch(tmp_path)
    assert zenodo.asked == {"part0.zip": 1, "part1.zip": 10}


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
    with pytest.raises(ConnectionError, match="has the md5"):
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
    assert list(sizes.values()) == [9, 13, 18, 18, 4]
    with pytest.raises(sweeps.InputError, match="tut2018"):
        find_release("tut2017")
