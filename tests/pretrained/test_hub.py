import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import chex
import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save

from jaxseg.errors import JaxsegError
from jaxseg.pretrained import Source, load_encoder
from jaxseg.pretrained.hub import cached_path, fetch
from jaxseg.pretrained.tensors import digest, write_tensors

TENSORS = {"features.0.bias": np.ones(4, np.float32), "features.0.weight": np.arange(999, dtype=np.float32)}
FILE = save(TENSORS | {"head.weight": np.zeros(100_000, np.float32)})
SOURCE = Source("made/up", "MIT", ("head",), ("conv1", None), "c0ffee", digest(TENSORS))


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        body = hub.file[first : last + 1] if hub.status == 206 else hub.file
        fault = hub.faults.pop(0) if hub.faults else None
        hub.replies.append((self.path, len(body)))
        hub.tokens.add(self.headers["Authorization"])
        self.send_response(503 if fault == "busy" else hub.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-1] if fault == "broken" else body)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.file, server.status, server.replies = FILE, 206, []
        server.faults, server.tokens = [], set()
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setattr(time, "sleep", lambda _: None)
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("JAXSEG_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", partial(huggingface_hub.hf_hub_url, endpoint=server.url))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def python(code, **environment):
    command = [sys.executable, "-c", f"from jaxseg.pretrained import load_encoder; {code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_only_the_encoder_is_fetched_at_the_pinned_revision(hub):
    chex.assert_trees_all_equal(fetch(SOURCE), TENSORS)
    assert {path for path, _ in hub.replies} == {"/made/up/resolve/c0ffee/model.safetensors"}
    assert sum(size for _, size in hub.replies) < len(FILE) / 50


def test_what_a_killed_download_left_is_removed(hub):
    path = cached_path(SOURCE)
    path.parent.mkdir(parents=True)
    killed, in_progress = path.with_name(f".partial-1-{path.name}"), path.with_name(".partial-2-other.safetensors")
    killed.touch(), in_progress.touch()
    fetch(SOURCE)
    assert not killed.exists() and in_progress.exists()


def test_the_users_token_is_sent(hub):
    fetch(SOURCE)
    assert hub.tokens == {"Bearer made-up"}


def test_only_the_piece_that_failed_is_fetched_again(hub, monkeypatch):
    monkeypatch.setattr("jaxseg.pretrained.hub._PIECE_BYTES", 1500)
    hub.faults = ["busy", None, None, None, "broken"]
    chex.assert_trees_all_equal(fetch(SOURCE), TENSORS)
    assert [size for _, size in hub.replies[3:]] == [1500, 1500, 1500, 1012]


def test_a_mirror_may_ignore_ranges(hub):
    hub.status = 200
    chex.assert_trees_all_equal(fetch(SOURCE), TENSORS)


def test_loads_at_once_and_afterwards_share_one_download(hub):
    with ThreadPoolExecutor(4) as pool:
        chex.assert_trees_all_equal(TENSORS, *pool.map(fetch, [SOURCE] * 8))
    assert len(hub.replies) == 3


@pytest.mark.parametrize("source", [SOURCE, replace(SOURCE, sha256=None)], ids=["pinned", "unpinned"])
@pytest.mark.parametrize("damage", [lambda b: b[:-1] + b"\x01", lambda b: b[:-9], lambda b: b""])
def test_a_corrupt_cache_is_replaced(source, damage, hub):
    fetch(source)
    intact = (path := cached_path(source)).read_bytes()
    path.write_bytes(damage(intact))
    chex.assert_trees_all_equal(fetch(source), TENSORS)
    assert path.read_bytes() == intact


def test_other_weights_in_the_cache_are_not_used(hub):
    write_tensors(cached_path(SOURCE), {key: -value for key, value in TENSORS.items()})
    chex.assert_trees_all_equal(fetch(SOURCE), TENSORS)


@pytest.mark.parametrize(
    ("status", "file", "cause"),
    [
        (403, b"", "403"),
        (206, FILE[:2000], "cut short"),
        (200, b"<html>Sign in to this network</html>", "not a safetensors file"),
        (206, FILE[:2000] + b"\x01" + FILE[2001:], "checksum"),
    ],
    ids=["refused", "cut", "portal", "altered"],
)
def test_a_bad_download_is_explained_and_not_kept(status, file, cause, hub):
    hub.status, hub.file = status, file
    with pytest.raises(JaxsegError, match=f"(?s){cause}.*--weights FILE"):
        fetch(SOURCE)
    assert not cached_path(SOURCE).exists()


def test_a_dropped_connection_says_how_to_supply_a_file(hub, monkeypatch):
    monkeypatch.setattr(Hub, "do_GET", lambda _: None)
    with pytest.raises(JaxsegError, match=r"(?s)disconnected.*--weights FILE"):
        fetch(SOURCE)


def test_an_unwritable_cache_is_explained(hub, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(JaxsegError, match="JAXSEG_CACHE"):
        fetch(SOURCE)


def test_the_hubs_variables_are_honoured(hub):
    error = python("load_encoder('vgg16')", HF_ENDPOINT=hub.url, HF_HUB_OFFLINE="1").stderr
    assert "HF_HUB_OFFLINE" in error
    assert f"Download {hub.url}/timm/vgg16.tv_in1k/resolve/" in error
    assert not hub.replies


def test_a_repeat_load_imports_no_network_library():
    load_encoder("resnet18")
    loaded = python("import sys; load_encoder('resnet18'); print(*sys.modules)").stdout.split()
    assert "jaxseg.pretrained.hub" in loaded
    assert not {"huggingface_hub", "h5py"}.intersection(loaded)
