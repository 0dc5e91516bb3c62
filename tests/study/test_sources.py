"""Verified downloads, against a server on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from study.sources.pinned import MIRROR_VARIABLE, ORIGIN, DataUnavailable, fetch_sources, read_manifest

CONTENT = b"model,q1\nm,1\n" * 100
PATH = "owner/repo/commit/table.csv"
MANIFEST = pd.DataFrame(
    {"url": ORIGIN + PATH, "sha256": hashlib.sha256(CONTENT).hexdigest()}, index=["a/table.csv"]
)


@pytest.fixture
def replies(monkeypatch):
    """The server gives these replies in turn, and the last one for ever."""
    queue = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            kind = queue.pop(0) if len(queue) > 1 else queue[0]
            if kind == "absent" or self.path != f"/{PATH}":
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write({"good": CONTENT, "truncated": CONTENT[:200], "corrupt": CONTENT[::-1]}[kind])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
        yield queue
        server.shutdown()


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_good_file_is_fetched_once_with_progress(replies, tmp_path, capsys):
    replies += ["good", "absent"]
    assert [fetch_sources(MANIFEST, tmp_path) for _ in range(2)] == [1, 0]
    assert files(tmp_path) == {"table.csv": CONTENT}
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "cause"), [("truncated", "IncompleteRead"), ("corrupt", "SHA256"), ("absent", "404")]
)
def test_a_bad_file_is_named_and_leaves_nothing(replies, tmp_path, kind, cause):
    replies.append(kind)
    with pytest.raises(DataUnavailable, match=f"a/table.csv.*{cause}"):
        fetch_sources(MANIFEST, tmp_path, progress=False)
    assert files(tmp_path) == {}


def test_a_failure_is_retried(replies, tmp_path):
    replies += ["truncated", "corrupt", "good"]
    fetch_sources(MANIFEST, tmp_path, progress=False)
    assert files(tmp_path) == {"table.csv": CONTENT}


def test_a_mirror_folder_is_verified_too(tmp_path, monkeypatch):
    source = tmp_path / "mirror" / PATH
    source.parent.mkdir(parents=True)
    monkeypatch.setenv(MIRROR_VARIABLE, str(tmp_path / "mirror"))
    source.write_bytes(CONTENT[1:])
    with pytest.raises(DataUnavailable, match="SHA256"):
        fetch_sources(MANIFEST, tmp_path / "raw")
    assert files(tmp_path / "raw") == {}
    source.write_bytes(CONTENT)
    assert fetch_sources(MANIFEST, tmp_path / "raw") == 1


def test_the_manifest_pins_every_file_to_a_commit(root):
    manifest = read_manifest(root / "data_raw/manifest.csv")
    assert manifest["url"].str.fullmatch(rf"{ORIGIN}[^/]+/[^/]+/[0-9a-f]{{40}}/.+").all()
    assert manifest.index.is_unique
    assert manifest.notna().all(axis=None)
