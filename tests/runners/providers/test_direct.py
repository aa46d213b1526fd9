"""Our transport beside httpx's own, on real sockets. What httpx's gives is what is expected."""

import asyncio
import datetime
import ipaddress
import socket
import ssl
import struct
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from evalledger.runners.providers import Model
from evalledger.runners.providers.transport import direct, http, messages
from evalledger.runners.providers.transport.routes import route_to

OK = b"HTTP/1.1 200 OK\r\n"
HI = OK + b"Content-Length: 2\r\n\r\nHi"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nH\r\n"
LONG = OK + b"Content-Length: 3000000\r\n\r\n" + b"0123456789" * 300_000


def certificate(path, address):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = draft.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(signed.public_bytes(Encoding.PEM) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@pytest.fixture(params=["http", "https"])
def tls(request, tmp_path, monkeypatch):
    """The server's side of TLS, with a certificate that the client trusts, or None."""
    if request.param == "http":
        return None
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))
    return certificate(tmp_path / "server.pem", "127.0.0.1")


@contextmanager
def serving(serve, tls=None, scheme=None, timeout=20):
    """Calls `serve` with each connection in turn, and then closes it. Gives the route."""

    def accept():
        while True:
            connection, _ = listener.accept()
            if done.is_set():
                return connection.close()
            with suppress(OSError), connection:
                secured = tls.wrap_socket(connection, server_side=True) if tls else connection
                with secured:
                    serve(secured)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        done, thread = threading.Event(), threading.Thread(target=accept, daemon=True)
        thread.start()
        url = f"{scheme or ('https' if tls else 'http')}://127.0.0.1:{listener.getsockname()[1]}"
        yield route_to("m", Model(api="openai-chat", model="m", base_url=url, timeout=timeout))
        done.set()
        socket.create_connection(listener.getsockname()).close()
        thread.join()


def request_from(connection):
    request = b""
    while not request.endswith(b"{}"):
        if not (more := connection.recv(65536)):
            raise ConnectionError
        request += more
    return request


def send(route, times=1, between=lambda: None, body=b"{}"):
    async def main():
        transport, results = http.HttpTransport([route], 1), []
        for _ in range(times):
            results.append(await transport.send(route, body))
            between()
        await transport.close()
        return results

    return asyncio.run(main())


def as_httpx_does(route, **options):
    (ours,) = send(route, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(direct, "DirectTransport", lambda tls: httpx.AsyncHTTPTransport(verify=tls))
        (theirs,) = send(route, **options)
    # Each parser has its own words for what it cannot read.
    assert ours == (replace(theirs, body=ours.body) if ours.fault == "reset" else theirs)
    return ours


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (HI, None),
        pytest.param(LONG, None, id="long"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + HI, None),
        (CHUNKED + b"1\r\ni\r\n0\r\n\r\n", None),
        (b"HTTP/1.0 429 Later\r\nRetry-After: 3\r\n\r\nEnds with the connection", None),
        (CHUNKED + b"1;a=b\r\ni\r\n0\r\nRetry-After: 3\r\n\r\n", None),
        (CHUNKED + b"1 \r\ni\r\n0\r\n\r\n", None),
        (CHUNKED.replace(OK, OK + b"Content-Length: 9\r\n") + b"0\r\n\r\n", None),
        (b"HTTP/1.1 103 Hints\r\nRetry-After: 3\r\n\r\n" + HI, None),
        (b"HTTP/1.1 204 No Content\r\n\r\n", None),
        (b"HTTP/1.1 200\r\nEmpty:\r\nRetry-After:  3 \r\n\r\nHi", None),
        (HI.replace(b"\r", b""), None),
        (HI.replace(OK, OK + b"Folded: a\r\n b\r\nName: \xe9\r\n"), None),
        (HI + b"and more", None),
        (HI.replace(OK, OK + b"Content-Length: 1\r\n"), "reset"),
        (CHUNKED.replace(b"chunked", b"gzip, chunked") + b"0\r\n\r\n", "reset"),
        (b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", "reset"),
        (HI.replace(OK, OK + b"a: b\0c\r\n"), "reset"),
        (HI.replace(OK, OK + b"a: b\fc\r\n"), "reset"),
        (b"HTTP/1.1 199 Interim\r\nContent-Length: 2\r\n\r\nNo" + HI, "reset"),
        (b"HTTP/1.1 099 Unknown\r\nContent-Length: 0\r\n\r\n" + HI, "reset"),
        (HI.replace(b"Length", b"Length ")[:-1], "reset"),
        (b"", "reset"),
        (OK, "reset"),
        (HI[:-1], "reset"),
        (CHUNKED, "reset"),
        (CHUNKED + b"no size\r\n", "reset"),
        (b"SSH-2.0\r\n\r\n", "reset"),
        pytest.param(OK + b"a: b\r\n" * 200_000, "reset", id="endless headers"),
    ],
)
def test_requests_replies_and_failures_are_those_of_httpx(tls, reply, fault):
    requests = []

    def serve(connection):
        requests.append(request_from(connection))
        connection.sendall(reply)

    with serving(serve, tls) as route:
        assert as_httpx_does(route, body=bytes(300_000) + b"{}").fault == fault
    assert requests[0] == requests[1]


@pytest.mark.parametrize("reply", [HI, CHUNKED + b"1\r\ni\r\n0\r\na: b\r\n\r\n", OK + b"\r\nHi"])
def test_a_reply_is_whole_only_at_its_end_however_it_is_split(reply):
    reader = messages.ResponseReader()
    for byte in reply:
        assert not reader.is_whole
        reader.feed(bytes([byte]))
    if not reader.is_whole:
        reader.feed_end()
    assert (reader.is_whole, reader.status, b"".join(reader.chunks)) == (True, 200, b"Hi")


@pytest.mark.parametrize("start", [OK + b"a: ", CHUNKED + b"1;", CHUNKED + b"0\r\na: "])
def test_what_is_no_body_cannot_grow_for_ever(start):
    reader = messages.ResponseReader()
    for data in (start, *[b"x" * 1024] * 101):
        reader.feed(data)
    assert "larger than 100 KiB" in reader.problem


@pytest.mark.parametrize("length", [b"", b"Content-Length: 2\r\n"])
def test_chunks_that_the_parser_would_not_undo_are_refused_at_once(length):
    reader = messages.ResponseReader()
    reader.feed(CHUNKED.replace(b"chunked\r\n", b"chunked\t\r\n" + length))
    assert "Transfer-Encoding" in reader.problem
    assert not reader.chunks


def test_a_header_cannot_start_another():
    with pytest.raises(httpx.LocalProtocolError):
        messages.request_bytes(httpx.Request("GET", "http://127.0.0.1", headers={"a": "b\r\nc: d"}))


def test_the_reply_to_head_has_no_body_whatever_its_length():
    def serve(connection):
        connection.recv(65536)
        connection.sendall(HI[:-2])

    async def head(url):
        async with httpx.AsyncClient(transport=direct.DirectTransport(None)) as client:
            return [(await client.head(url)).content for _ in range(2)]

    with serving(serve) as route:
        assert asyncio.run(head(route.url)) == [b"", b""]


def test_a_reset_is_not_the_end_of_a_body(tls):
    def serve(connection):
        request_from(connection)
        connection.sendall(OK + b"\r\nHalf of")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with serving(serve, tls) as route:
        assert as_httpx_does(route).fault == "reset"


def test_a_closed_port_fails_as_in_httpx():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        raw = as_httpx_does(route_to("m", Model(api="openai-chat", model="m", base_url=url)))
    assert raw.fault == "connect"


@pytest.mark.parametrize(
    ("address", "trusted", "cause"),
    [("127.0.0.1", False, b"signed certificate"), ("127.0.0.2", True, b"not valid for that host")],
)
def test_a_wrong_certificate_is_sent_nothing(tmp_path, monkeypatch, address, trusted, cause):
    tls, served = certificate(tmp_path / "server.pem", address), []
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))
    with serving(served.append, tls) as route:
        raw = as_httpx_does(route)
    assert (raw.fault, cause in raw.body, served) == ("connect", True, [])


@pytest.mark.parametrize("answer", [HI, b"", None], ids=["no TLS", "hangs up", "silent"])
def test_a_failed_handshake_is_a_failure_to_connect(monkeypatch, answer):
    def serve(connection):
        connection.recv(65536)
        connection.recv(1) if answer is None else connection.sendall(answer)

    monkeypatch.setattr(http, "CONNECT_SECONDS", 0.2 if answer is None else 20)
    with serving(serve, scheme="https") as route:
        assert as_httpx_does(route).fault == "connect"


@pytest.mark.parametrize(("idle_seconds", "connections"), [(60, 1), (0, 3)])
def test_a_connection_is_used_again_unless_long_idle(tls, monkeypatch, idle_seconds, connections):
    served = []

    def serve(connection):
        served.append(connection)
        while request_from(connection):
            connection.sendall(HI)

    monkeypatch.setattr(direct, "IDLE_SECONDS", idle_seconds)
    with serving(serve, tls) as route:
        assert [raw.body for raw in send(route, 3)] == [b"Hi"] * 3
    assert len(served) == connections


def test_a_connection_that_the_server_closed_unseen_is_not_used(tls):
    read, closed = threading.Semaphore(0), threading.Semaphore(0)

    def serve(connection):
        request_from(connection)
        connection.sendall(HI)
        read.acquire()
        connection.close()
        closed.release()

    def block_the_event_loop():
        read.release()
        closed.acquire(timeout=5)
        time.sleep(0.05)

    with serving(serve, tls) as route:
        assert [raw.body for raw in send(route, 2, block_the_event_loop)] == [b"Hi"] * 2


def test_what_follows_a_reply_does_not_answer_the_next_request(tls):
    def serve(connection):
        while request_from(connection):
            connection.sendall(HI + HI.replace(b"Hi", b"No"))

    with serving(serve, tls) as route:
        assert [raw.body for raw in send(route, 2)] == [b"Hi"] * 2


def test_a_request_that_timed_out_leaves_its_connection_to_no_other():
    served = []

    def serve(connection):
        served.append(connection)
        request_from(connection)
        connection.recv(1) if len(served) == 1 else connection.sendall(HI)

    with serving(serve, timeout=1) as route:
        assert [raw.fault for raw in send(route, 2)] == ["timeout", None]
