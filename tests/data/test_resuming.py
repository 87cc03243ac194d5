"""One file from a server on loopback that misbehaves by script."""

import gzip
import random
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bench.data import download
from bench.data.download import Transfer
from bench.errors import BadInput
from support.campaigns import wait_until

BODY, OTHER = (random.Random(seed).randbytes(30_000) for seed in (0, 1))
QUOTA = b"<!DOCTYPE html><html><head><title>Google Drive - Quota exceeded</title></head></html>"


class Handler(BaseHTTPRequestHandler):
    """A step of `script` is a status, a status and a page, or how to stop at 4,000 bytes."""

    def do_GET(self):
        server, asked = self.server, self.headers["Range"]
        server.ranges.append(asked)
        step = server.script.pop(0) if server.script else "whole"
        if not isinstance(step, str):
            status, page = step if isinstance(step, tuple) else (step, b"")
            self.answer(status, page, {})
            return
        body, status, headers = server.body, 200, dict(server.headers)
        if asked and server.resumes and self.headers["If-Range"] in server.accepted:
            start = int(asked.removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body, status = body[start:], 206 if start < len(body) else 416
        self.answer(status, body, headers, None if step == "whole" else 4000)
        if step == "stall":
            server.done.wait()
        if step == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()

    def answer(self, status, body, headers, cut=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_RETRY", download._RETRY.new(backoff_factor=0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.headers, server.accepted = BODY, {"ETag": '"1"'}, (None, '"1"')
        server.script, server.ranges, server.resumes = [], [], True
        server.done = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


@pytest.fixture
def transfer(server, tmp_path):
    return Transfer(f"http://127.0.0.1:{server.server_port}/file", tmp_path / "file")


def fetched(transfer):
    transfer.fetch()
    return transfer.path.read_bytes()


def break_off(server, transfer):
    server.script = ["short", 404]
    with pytest.raises(BadInput, match="HTTP 404"):
        transfer.fetch()
    assert not transfer.is_complete()
    server.ranges.clear()


@pytest.mark.parametrize("fault", ["short", "stall", "reset", 429, 500, 503])
def test_a_fault_is_retried_from_where_it_came(server, transfer, monkeypatch, fault):
    if fault == "stall":
        monkeypatch.setattr(download, "_TIMEOUT_S", 0.5)
    server.script = ["short", fault]
    assert fetched(transfer) == BODY
    assert server.ranges[:2] == [None, "bytes=4000-"]
    assert None not in server.ranges[1:]


def test_retries_end_only_when_they_bring_nothing(server, transfer):
    server.script = ["short"] * 8
    assert fetched(transfer) == BODY
    for script, cause in (["short"] * 99, "IncompleteRead"), ([503] * 99, "HTTP 503"):
        server.script, server.resumes = script, False
        with pytest.raises(BadInput, match=cause):
            transfer.fetch()
        assert len(server.script) == 99 - 6


def test_the_waits_grow(server, transfer, monkeypatch):
    waits = []
    monkeypatch.setattr(download, "_RETRY", download._RETRY.new(backoff_factor=1))
    monkeypatch.setattr("urllib3.util.retry.time.sleep", waits.append)
    server.script = [503] * 5
    assert (fetched(transfer), waits) == (BODY, [2, 4, 8, 16])


CHANGES = {
    "ignores Range": {"resumes": False},
    "answers 416": {"script": [416]},
    "has a new version": {"body": OTHER, "headers": {"ETag": '"2"'}, "accepted": ['"2"']},
    "ignores If-Range": {"body": OTHER, "headers": {"ETag": '"2"'}},
    "has a longer file": {"body": OTHER + b"more"},
    "has a shorter file": {"body": OTHER[:100]},
}


@pytest.mark.parametrize("change", CHANGES)
def test_old_bytes_are_not_joined_to_new_ones(server, transfer, change):
    break_off(server, transfer)
    vars(server).update(CHANGES[change])
    assert fetched(transfer) == server.body


@pytest.mark.parametrize(("body", "requests"), [(BODY, 1), (OTHER, 2)], ids=["same", "changed"])
def test_a_server_that_names_no_version(server, transfer, body, requests):
    server.headers = {}
    break_off(server, transfer)
    server.body = body
    assert (fetched(transfer), len(server.ranges)) == (body, requests)
    assert server.ranges[0] is not None


def test_bytes_from_another_address_are_not_used(server, transfer):
    break_off(server, transfer)
    server.body = OTHER
    assert fetched(Transfer(f"{transfer.url}2", transfer.path)) == OTHER
    assert not transfer.is_complete()


def test_a_body_that_is_compressed_on_its_way_starts_anew(server, transfer):
    server.body, server.script = gzip.compress(BODY), ["short"]
    server.headers["Content-Encoding"] = "gzip"
    assert (fetched(transfer), server.ranges) == (BODY, [None, None])


def test_a_killed_command_is_resumed(server, transfer, tmp_path):
    server.script = ["stall"]
    code = "import sys, pathlib, bench.data.download as d\n"
    code += "d.Transfer(sys.argv[1], pathlib.Path(sys.argv[2])).fetch()"
    with subprocess.Popen([sys.executable, "-c", code, transfer.url, transfer.path]) as command:
        wait_until(lambda: transfer._resumable_bytes() == 4000 or command.poll() is not None)
        command.kill()
    assert (fetched(transfer), server.ranges) == (BODY, [None, "bytes=4000-"])


@pytest.mark.parametrize(
    ("status", "page", "cause"),
    [
        (200, QUOTA, "web page.*quota.*Google Drive"),
        (403, QUOTA, "HTTP 403.*quota"),
        (200, b"<html><title>Google Drive - Virus scan warning</title>", "confirmation"),
        (200, b"\xef\xbb\xbf\r\n<!-- a -->\n<HTML><TITLE>Guest Login</TITLE>", "sign in"),
        (200, b"<head><title>Blocked &amp;\n logged</title>", "'Blocked & logged'"),
    ],
)
def test_a_web_page_is_explained_and_costs_no_bytes(server, transfer, status, page, cause):
    break_off(server, transfer)
    server.script = [(status, page)]
    with pytest.raises(BadInput, match=cause):
        transfer.fetch()
    assert (fetched(transfer), server.ranges) == (BODY, ["bytes=4000-"] * 2)


@pytest.mark.parametrize("body", [b"<a> <b>\n", b"id,text\n1,<html>\n", b""])
def test_data_is_not_taken_for_a_page(server, transfer, body):
    server.body, server.headers = body, {"Content-Type": "text/html"}
    assert fetched(transfer) == body
