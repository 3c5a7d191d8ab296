import gzip
import http.server
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

from owtal_jax import fetch
from owtal_jax.core.errors import InputError
from owtal_jax.core.language.resources import locate

DATA = gzip.compress(b"".join(b"w%d 1 2\n" % n for n in range(999)))


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        half = DATA[: len(DATA) // 2]
        bodies = {"/whole": DATA, "/encoded": DATA, "/page": b"<html>Sign in</html>"}
        self.send_response(404 if self.path == "/missing" else 200)
        if self.path in ("/whole", "/short", "/stalled"):
            self.send_header("Content-Length", str(len(DATA)))
        if self.path == "/encoded":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(bodies.get(self.path, half))
        if self.path == "/stalled":
            self.rfile.read()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("OWTAL_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_what_is_fetched_is_found_and_not_fetched_again(mirror):
    assert locate("glove", None, required=False) is None
    with pytest.raises(InputError, match=r"owtal_jax\.fetch glove.*language\.vectors"):
        locate("glove", None, required=True)
    fetch.main(["glove", f"--url={mirror}/whole"])
    fetch.main(["glove", f"--url={mirror}/missing"])
    assert locate("glove", None, required=True).read_bytes() == DATA


def test_an_archive_is_kept_packed_with_the_permissions_of_any_file(mirror, tmp_path):
    fetch.main(["conceptnet", f"--url={mirror}/encoded"])
    path = tmp_path / "language/conceptnet-assertions-5.7.0.csv.gz"
    assert path.read_bytes() == DATA
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_wrong_address_is_named_briefly(mirror, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"downloaded: \[Errno \d+\] Connection refused\. Try"):
            fetch.main(["glove", f"--url=http://127.0.0.1:{deaf.getsockname()[1]}/"])
    with pytest.raises(InputError, match="not a web address"):
        fetch.main(["glove", "--url=glove.zip"])
    assert not files_in(tmp_path)


def test_a_configured_path_must_exist(tmp_path):
    with pytest.raises(InputError, match=r"language\.conceptnet.*does not exist"):
        locate("conceptnet", str(tmp_path / "mine"), required=False)
    (tmp_path / "mine").touch()
    assert locate("conceptnet", str(tmp_path / "mine"), required=True) == tmp_path / "mine"


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ("missing", "Not Found"),
        ("page", "web page"),
        ("short", "stopped after"),
        ("short-without-length", "incomplete"),
    ],
)
def test_a_failed_download_leaves_nothing(mirror, tmp_path, route, cause):
    with pytest.raises(InputError, match=cause):
        fetch.main(["conceptnet", f"--url={mirror}/{route}"])
    assert not files_in(tmp_path)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_download_leaves_nothing(mirror, tmp_path, stop):
    command = [sys.executable, "-m", "owtal_jax.fetch", "glove", f"--url={mirror}/stalled"]
    # A background job ignores SIGINT, and its children inherit that unless a handler is set.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command) as process:
        signal.signal(signal.SIGINT, previous)
        while not files_in(tmp_path) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        assert process.wait(120) == 128 + stop
    assert not files_in(tmp_path)
