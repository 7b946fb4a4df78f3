"""Threads, signals, pickling and other processes."""

import fcntl
import http.server
import multiprocessing
import pickle
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import ints
from samples import FOREVER, WIDTH, counting_loop, two_outputs

import nybble

PATIENCE = 120


def batch(seed):
    return {"x": np.random.default_rng(seed).standard_normal((40 + seed, WIDTH), np.float32)}


@pytest.fixture
def session(tmp_path, monkeypatch):
    onnx.save(two_outputs().model(), tmp_path / "model.onnx")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        return nybble.InferenceSession("model.onnx", bits=4, uniform=True)


@contextmanager
def python(script, *arguments):
    command = [sys.executable, "-u", "-c", f"import nybble, sys, threading, time\n{script}", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def test_threads_share_a_session(session):
    def work(seed):
        return session.run(None, batch(seed))[0].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [work(seed) for seed in range(40)]


def test_a_run_releases_the_gil_and_can_be_terminated():
    session, options = nybble.InferenceSession(counting_loop()), nybble.RunOptions()
    threading.Timer(0.2, lambda: setattr(options, "terminate", True)).start()
    with pytest.raises(nybble.Cancelled):
        session.run(None, FOREVER, options)
    with pytest.raises(nybble.Cancelled):
        session.run(None, {"trips": ints(1)}, options)
    options.terminate = False
    assert session.run(None, {"trips": ints(3)}, options)[0].tolist() == [3, 3]


def test_ctrl_c_stops_a_run_and_the_session_goes_on(tmp_path):
    (tmp_path / "loop.onnx").write_bytes(counting_loop())
    script = """
session = nybble.InferenceSession(sys.argv[1], nybble.SessionOptions(log_severity_level=3))
try:
    threading.Timer(0.2, print, ["running"]).start()
    session.run(None, {"trips": 2**60})
except KeyboardInterrupt:
    print(session.run(None, {"trips": 2})[0])
"""
    with python(script, tmp_path / "loop.onnx") as child:
        assert child.stdout.readline() == "running\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE) == ("[2. 2.]\n", "")


def test_ctrl_c_stops_a_download_that_hangs(monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1000")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        server.settimeout(PATIENCE)
        with python("nybble.LanguageModel('owner/name')") as child, server.accept()[0]:
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize("status", [200, 429], ids=["another program's lock", "a retry"])
def test_ctrl_c_ends_a_wait_for_a_download(monkeypatch, tmp_path, status):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            for header in {"X-Repo-Commit": "a" * 40, "ETag": "blob", "Content-Length": 9, "Retry-After": 300}.items():
                self.send_header(*header)
            self.end_headers()

    (locks := tmp_path / ".locks/models--owner--name").mkdir(parents=True)
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server, (locks / "blob.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        server.timeout = PATIENCE
        with python("nybble.LanguageModel('owner/name:m.gguf')") as child:
            for _ in ("the file", "the list of files") if status == 200 else ("the file",):
                server.handle_request()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")


def test_the_interpreter_exits_cleanly_while_work_goes_on(data):
    script = """
model = nybble.LanguageModel(sys.argv[1])
stream = model.generate("Once", stream=True)
next(stream)
def work():
    while True:
        model.generate("Once", max_tokens=2)
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    for _ in range(3):
        with python(script, data / "models/stories260K.gguf") as child:
            assert (child.communicate(timeout=PATIENCE), child.returncode) == (("", ""), 0)


def test_a_fork_generates_while_other_threads_were_in_a_step(data):
    script = """
import os
model = nybble.LanguageModel(sys.argv[1])
want = model.generate("Once", max_tokens=20).text
stream = model.generate("Once", stream=True)
next(stream)
def work():
    while True:
        model.generate("Tom", max_tokens=200)
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
for _ in range(10):
    if os.fork() == 0:
        try:
            list(stream)
        except nybble.Error as error:
            os._exit("before a fork" not in str(error) or model.generate("Once", max_tokens=20).text != want)
        os._exit(2)
    assert os.wait()[1] == 0
"""
    with python(script, data / "models/stories260K.gguf") as child:
        child.communicate(timeout=PATIENCE)
        assert child.returncode == 0


def in_worker(session, seed):
    entries = {
        tuple(line.split()[3:5]) for line in Path("/proc/self/maps").read_text().splitlines() if "test-cache" in line
    }
    return session.run(None, batch(seed))[0].tobytes(), entries


def tell_story(model, seed):
    return model.generate("Once", max_tokens=20, temperature=1, seed=seed).text


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same_bits_from_one_mapped_copy(session, method, data):
    assert len(pickle.dumps(session)) < 2000
    model = nybble.LanguageModel(data / "models/stories260K.gguf", cache="off")
    want = [in_worker(session, seed) for seed in range(4)]
    stories = [tell_story(model, seed) for seed in range(4)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        got = pool.starmap_async(in_worker, [(session, seed) for seed in range(4)]).get(PATIENCE)
        assert pool.starmap_async(tell_story, [(model, seed) for seed in range(4)]).get(PATIENCE) == stories
        with pytest.raises(nybble.Error, match="absent"):
            pool.apply_async(nybble.InferenceSession, ["absent.onnx"]).get(PATIENCE)
    for (bits, mapped), (own_bits, own_mapped) in zip(got, want, strict=True):
        assert bits == own_bits
        assert mapped
        assert mapped <= own_mapped


def test_a_fork_inherits_a_session_that_another_thread_is_running():
    session, options = nybble.InferenceSession(counting_loop()), nybble.RunOptions()
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(session.run, None, FOREVER, options)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(int(session.run(None, {"trips": 7})[0][0]))
        )
        child.start()
        child.join(PATIENCE)
        options.terminate = True
        assert isinstance(endless.exception(PATIENCE), nybble.Cancelled)
    assert child.exitcode == 7
