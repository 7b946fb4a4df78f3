"""Who may use the server, and what it does with clients that break the rules."""

import json
import socket

import pytest
from command import nybble
from servers import CHAT, random_model, serving, user

SHORT = {"messages": user("a secret prompt"), "max_tokens": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--timeout", 1, "--allow-host", "chat.example.org", "--log-requests") as running:
        yield running


def exchange(server, data):
    """All that the server sends before it closes the connection."""
    with server.socket() as connection:
        connection.sendall(data)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def post(body, *headers, version="1.1"):
    lines = [f"POST {CHAT} HTTP/{version}", "Host: localhost", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode() + body


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1234", "Origin": "http://localhost:1234"}, 200),
        ({"Host": "[::1]:80"}, 200),
        ({"Host": "Chat.example.org", "Origin": "https://chat.example.org"}, 200),
        ({"Host": "example.org", "Origin": "http://example.org"}, 403),
        ({"Host": "localhost.example.org"}, 403),
        ({"Host": "localhost:80@example.org"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_key_no_foreign_page_may_use_it(server, headers, status):
    for path, body in [(CHAT, SHORT), ("/v1/models", None)]:
        response = server.ask(path, body, headers)
        assert response.status == status
        assert response.getheader("Access-Control-Allow-Origin") is None


def test_a_key_is_needed_for_all_but_the_page_and_health(folder):
    with serving(folder, env={"NYBBLE_API_KEY": "sesame"}) as server:
        for wrong in [
            {},
            {"Authorization": "Bearer sesam"},
            {"Authorization": "sesame"},
            {"x-api-key": "sesamesesame"},
        ]:
            assert [
                server.ask(path, body, wrong).status
                for path, body in [(CHAT, SHORT), ("/metrics", None), ("/v1/models", None)]
            ] == [401] * 3
        for right in [
            {"Authorization": "Bearer sesame"},
            {"x-api-key": "sesame", "Host": "example.org", "Origin": "http://a.example"},
        ]:
            assert server.ask(CHAT, SHORT, right).status == 200
        assert server.ask("/").status == server.ask("/health").status == 200
        assert (
            server.ask(CHAT, None, {"Origin": "http://a.example"}, "OPTIONS").getheader("Access-Control-Allow-Origin")
            == "*"
        )


def test_it_does_not_start_in_an_unsafe_or_useless_state(folder, server):
    for arguments, words in [
        ([folder, "--host", "0.0.0.0"], "--allow-unauthenticated"),
        ([folder, "--port", server.port], "Choose another --port"),
        ([folder, folder], "two models are named"),
        ([folder, folder / "missing.gguf", "--port", 0], "missing.gguf"),
        ([__file__, "--port", 0], "test_http.py"),
        ([folder, "--parallel", 33], "from 1 to 32"),
    ]:
        result = nybble("serve", *arguments)
        assert (result.returncode, result.stdout) == (1, "")
        assert words in result.stderr


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"GET /../../etc/passwd HTTP/1.0\r\n\r\n", 404),
        (b"GET /v1/embeddings HTTP/1.0\r\n\r\n", 405),
        (b"GET / HTTP/1.1\r\nA: " + b"a" * 40_000 + b"\r\n\r\n", 431),
        (f"POST {CHAT} HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n".encode(), 413),
        (f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffffff\r\nabc".encode(), 413),
        (post(b"{}", "Transfer-Encoding: chunked"), 400),
        (post(b"{}", "Content-Length: 1"), 400),
        (post(b"{}")[:-1], 408),
        (b"GET / HT", 408),
        *((post(body, version="1.0"), 400) for body in [b"", b"[]", b"{", b"[" * 100_000, b'{"a": "\xff"}']),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_broken_request_gets_an_error_object(server, data, status):
    head, body = exchange(server, data).split(b"\r\n\r\n", 1)
    assert head.startswith(b"HTTP/1.1 %d " % status)
    assert "download" not in json.loads(body)["error"]["message"].lower()


def test_a_client_that_sends_too_much_still_reads_why(server):
    assert server.ask(CHAT, b" " * (17 << 20)).status == 413


def test_idle_connections_close_and_others_take_many_requests(server):
    assert exchange(server, b"") == b""
    body = json.dumps(SHORT).encode()
    chunked = (
        f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n".encode()
        + body
        + b"\r\n0\r\n\r\n"
    )
    stream = json.dumps(SHORT | {"stream": True}).encode()
    answers = exchange(server, post(stream) + b"HEAD /health HTTP/1.1\r\n\r\n" + chunked + post(stream, version="1.0"))
    assert answers.count(b"HTTP/1.1 200 OK") == 4
    assert answers.endswith(b"data: [DONE]\n\n")
    with server.socket() as connection:
        connection.sendall(post(body, "Expect: 100-continue")[: -len(body)])
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert connection.recv(15, socket.MSG_WAITALL) == b"HTTP/1.1 200 OK"


def test_the_log_has_no_prompt(server):
    server.json(CHAT + "?key=hidden", SHORT)
    server.json(CHAT, SHORT | {"secret": 1}, status=400)
    assert f"POST {CHAT} 400" in server.log()
    assert "secret" not in server.log()
    assert "hidden" not in server.log()
