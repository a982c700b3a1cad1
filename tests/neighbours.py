"""What stands between nextarm and its clients or its database, for tests and benchmarks."""

import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.postgres import PASSWORD, Postgres
from tests.server import free_port, wait_for

PGBOUNCER, NGINX = (
    shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("pgbouncer", "nginx")
)


@contextmanager
def listening(port, command, **options):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            wait_for(is_listening)
            yield
        finally:
            process.terminate()


@contextmanager
def pooled(postgres):
    """A new database's address, through PgBouncer with its defaults but for the mode."""
    port, folder = free_port(), postgres.folder
    (folder / "users").write_text(f'"nextarm" "{PASSWORD}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
    )
    user = "nobody" if os.geteuid() == 0 else None
    with listening(port, [PGBOUNCER, "-q", "pgbouncer.ini"], cwd=folder, user=user):
        yield postgres.new_database().replace(f":{postgres.port}/", f":{port}/")


def _nginx(port, folder, block):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {} http { access_log off; "
        + "".join(f"{kind}_temp_path {kind}; " for kind in kinds)
        + f"{block} }}"
    )
    return listening(port, [NGINX, "-p", folder, "-c", "nginx.conf", "-e", "errors"])


@contextmanager
def balanced(replicas, folder):
    """The address of nginx in front of two replicas, set up by the manual's own recipe."""
    manual = (Path(__file__).parents[1] / "docs/reference/operating.md").read_text()
    (recipe,) = re.findall(r"```nginx\n(map .*?)```", manual, re.DOTALL)
    for number, replica in enumerate(replicas, 1):
        recipe = recipe.replace(f"replica{number}:8000", f"127.0.0.1:{replica.port}")
    port = free_port()
    with _nginx(port, folder, recipe.replace("listen 8080", f"listen 127.0.0.1:{port}")):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def proxied(server, folder):
    """The server's address under a path of nginx, over https, with no header set."""
    port = free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    block = (
        f"server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert; ssl_certificate_key key; "
        f"location /tools/nextarm/ {{ proxy_pass {server.url}/; proxy_buffering off; }} }}"
    )
    with _nginx(port, folder, block):
        yield f"https://localhost:{port}/tools/nextarm/"


class Relay:
    """Carries connections to PostgreSQL, and fails as a network does.

    Setting `postgres` sends new connections elsewhere, as moving a hostname does.
    """

    def __init__(self, postgres):
        self.postgres, self._listener = postgres, socket.create_server(("127.0.0.1", 0))
        self._sockets, self._hung = [], set()
        self.at_commit = None  # called once, with a function that passes the COMMIT on

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.vanish()
        for each in (self._listener, *self._sockets):
            each.close()

    def new_database(self):
        port = self._listener.getsockname()[1]
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{port}/")

    def hang(self):
        """The connections so far stay open and say nothing. New ones work."""
        self._hung.update(self._sockets)

    def cut(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def vanish(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self.postgres.port))
                except ConnectionRefusedError:
                    near.close()
                    continue
                self._sockets += near, far
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                if self.at_commit and data.endswith(b"COMMIT\0"):
                    fault, self.at_commit = self.at_commit, None
                    fault(lambda data=data: target.sendall(data))
                elif source not in self._hung:
                    target.sendall(data)
        with suppress(OSError):
            if source not in self._hung:
                target.shutdown(socket.SHUT_RDWR)


@contextmanager
def replicated():
    """A primary whose commits wait for its standby, that standby, and a relay to the primary."""
    with Postgres() as primary, Postgres(primary) as standby, Relay(primary) as relay:
        primary.configure(synchronous_standby_names="*")
        wait_for(
            lambda: primary.execute("SELECT sync_state FROM pg_stat_replication") == [("sync",)]
        )
        yield primary, standby, relay


def fail_over(primary, standby, relay, old_primary):
    """Move the name to the standby, and promote it. The old primary `dies` or turns `read-only`."""
    if old_primary == "dies":
        primary.stop()
    else:
        # It keeps its connections, as one does that is demoted in place.
        primary.configure(default_transaction_read_only="on")
        writing = "SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
        wait_for(lambda: time.sleep(0.3) or not primary.execute(writing))
    relay.postgres = standby
    standby.promote()
