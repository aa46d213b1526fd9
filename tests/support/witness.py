"""A strict witness, written from c2sp.org/tlog-witness. It shares no code with the product.

    python witness.py FOLDER

It listens on 127.0.0.1, and prints its URL and its key. In FOLDER, `logs` has the `origin` and
`vkey` lines of the logs that it follows. A number in `answers` is how many more checkpoints it
cosigns before it plays dead, and one in `delay` the seconds that each answer takes.
"""

import base64
import hashlib
import os
import re
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

NAME = "witness.example/w1"
NUMBER, HASH = r"(0|[1-9][0-9]*)", r"[A-Za-z0-9+/]{43}="
REQUEST = re.compile(
    rf"old {NUMBER}\n((?:{HASH}\n){{0,63}})\n(([^\n]+)\n{NUMBER}\n({HASH})\n)\n((?:— \S+ \S+\n)+)"
)


def sha256(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def b64(data):
    return base64.b64encode(data).decode()


def key_id(name, kind_and_key):
    return sha256(name.encode(), b"\n", kind_and_key)[:4]


def witness_key(private):
    material = b"\x04" + private.public_key().public_bytes_raw()
    return f"{NAME}+{key_id(NAME, material).hex()}+{b64(material)}"


def roots(old, size, proof, old_root, whole=True):
    """Undoes the recursion of RFC 6962, 2.1.2, from the proof's end. Gives both trees' roots."""
    if old == size:
        return (old_root, old_root) if whole else (proof.pop(),) * 2
    half, other = 1 << (size - 1).bit_length() - 1, proof.pop()
    if old <= half:
        before, after = roots(old, half, proof, old_root, whole)
        return before, sha256(b"\x01", after, other)
    before, after = roots(old - half, size - half, proof, old_root, False)
    return sha256(b"\x01", other, before), sha256(b"\x01", other, after)


def is_signed(vkey, body, lines):
    name, _, material = vkey.split("+", 2)
    material = base64.b64decode(material)
    for line in lines.splitlines():
        _, signer, blob = line.split(" ")
        blob = base64.b64decode(blob)
        if (signer, blob[:4]) == (name, key_id(name, material)):
            try:
                Ed25519PublicKey.from_public_bytes(material[1:]).verify(blob[4:], body.encode())
            except InvalidSignature:
                return False
            return True
    return False


class State:
    def __init__(self, folder):
        self.folder, self.key = folder, Ed25519PrivateKey.generate()
        self.latest, self.lock = {}, threading.Lock()

    def setting(self, name):
        path = self.folder / name
        return path.read_text("utf-8") if path.exists() else ""

    def add_checkpoint(self, request):
        if (left := self.setting("answers")) == "0":
            return 503, ""
        if not (match := REQUEST.fullmatch(request)):
            return 400, "malformed\n"
        old, proof, body, origin, size, root, lines = match.groups()
        old, size, root = int(old), int(size), base64.b64decode(root)
        proof = [base64.b64decode(line) for line in proof.split()]
        logs = dict(re.findall(r"origin (.+)\nvkey (.+)\n", self.setting("logs")))
        if origin not in logs:
            return 404, "unknown log\n"
        if not is_signed(logs[origin], body, lines):
            return 403, "invalid signature\n"
        if old > size:
            return 400, "old size is too large\n"
        held, held_root = self.latest.get(origin, (0, None))
        if old != held or (old == size and root != held_root):
            return 409, f"{held}\n"
        try:
            if (old and roots(old, size, proof, held_root) != (held_root, root)) or proof:
                return 422, "bad proof\n"
        except IndexError:
            return 422, "short proof\n"
        self.latest[origin] = size, root
        if left:
            (self.folder / "answers").write_text(str(int(left) - 1), "utf-8")
        now, material = int(time.time()), b"\x04" + self.key.public_key().public_bytes_raw()
        signature = self.key.sign(f"cosignature/v1\ntime {now}\n{body}".encode())
        # A line of a kind that the client does not know, as a witness with two keys sends.
        other = f"— {NAME} {b64(os.urandom(2432))}\n"
        blob = key_id(NAME, material) + struct.pack(">Q", now) + signature
        return 200, f"{other}— {NAME} {b64(blob)}\n"


def serve(folder):
    state = State(folder)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"])).decode()
            time.sleep(float(state.setting("delay") or 0))
            with state.lock:
                known = self.path == "/w1/add-checkpoint"
                status, text = state.add_checkpoint(request) if known else (404, "no such path\n")
            self.send_response(status)
            self.send_header("Content-Type", "text/x.tlog.size" if status == 409 else "text/plain")
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/w1", witness_key(state.key), flush=True)
    server.serve_forever()


class WitnessProcess:
    """The witness in a process of its own."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        command = [sys.executable, "-I", __file__, str(folder)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url, self.key = self.process.stdout.readline().split()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def set(self, name, value):
        (self.folder / name).write_text(str(value), "utf-8")

    def enrol(self, lab):
        self.set("logs", lab("key", "--for-witness").stdout)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
