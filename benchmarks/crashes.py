"""What is lost or counted twice when servers and databases die under traffic.

python -m benchmarks.crashes [--kills 50]
"""

import argparse
import random
import tempfile
from collections.abc import Callable

from tests.postgres import Postgres
from tests.server import Server
from tests.traffic import Traffic


def endure(label: str, servers: list[Server], blows: list[Callable[[], None]]) -> None:
    rng = random.Random(0)
    with Traffic([server.url for server in servers], backends=16) as traffic:
        for blow in blows:
            traffic.wait_for_progress(rng.randint(20, 300))
            blow()
        traffic.wait_for_progress()
    with servers[0].client() as http:
        lost, doubled = traffic.audit(http)
    print(
        f"{label}: {len(traffic.acknowledged):,} decisions and rewards acknowledged, "
        f"{traffic.retries:,} retries, {lost} lost, {doubled} doubled",
        flush=True,
    )


def killing(server: Server) -> Callable[[], None]:
    def kill_and_start() -> None:
        server.kill()
        server.start()

    return kill_and_start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        with Server(folder) as server:
            endure(f"SQLite, {kills} kills", [server], [killing(server)] * kills)

        def crash_database() -> None:
            postgres.stop()
            postgres.start()

        url = postgres.new_database()
        with Server(folder, database_url=url) as one, Server(folder, database_url=url) as two:
            blows = [killing(one), crash_database, killing(two)] * 5
            endure("two replicas, 10 kills and 5 PostgreSQL crashes", [one, two], blows)


if __name__ == "__main__":
    main()
