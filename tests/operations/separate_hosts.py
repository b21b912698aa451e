"""Run `lsa build --scheduler` through Prefect, S3 to S3, with each worker in a separate network namespace.

This runs in a third namespace, which has no external route. Every server listens on a loopback address,
and the three loopbacks are routed to each other. Prints the path of a local copy of the store.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client

from lsa_pipeline.filesystem import open_directory
from tests.support.servers import (
    SECRET_KEY,
    create_s3_server,
    get_prefect_environment,
    start_dask,
    start_prefect,
)
from tests.support.small_corpus import write_project

BRIDGE_ADDRESS = "127.77.0.1"
WORKER_ADDRESSES = {"one": "127.77.0.2", "two": "127.77.0.3"}


def connect_hosts():
    def run_shell(script, *prefix):
        subprocess.run([*prefix, "sh", "-ec", script], check=True)

    def format_loopback_script(address):
        return f"""
            ip link set lo up
            ip address del 127.0.0.1/8 dev lo
            ip address add 127.0.0.1/32 dev lo
            ip address add {address}/32 dev lo scope global
            echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet
        """

    run_shell(
        f"mount -t tmpfs tmpfs /run {format_loopback_script(BRIDGE_ADDRESS)} "
        "ip link add bridge0 up type bridge"
    )
    run_shell(f"ip route add 127.77.0.0/24 dev bridge0 src {BRIDGE_ADDRESS}")
    for name, address in WORKER_ADDRESSES.items():
        run_shell(
            f"ip netns add {name}; ip link add {name} master bridge0 up type veth peer name eth0 netns {name}"
        )
        route = f"ip link set eth0 up; ip route add 127.77.0.0/24 dev eth0 src {address}"
        run_shell(format_loopback_script(address) + route, "ip", "netns", "exec", name)


def main(directory):
    connect_hosts()
    # `ip netns exec` also gives a worker private mounts; an empty tmpfs hides the driver's directory.
    mount_private_disk = ["sh", "-ec", f'mount -t tmpfs tmpfs "{directory}"; exec "$@"', "sh"]
    workers = [
        (["ip", "netns", "exec", name, *mount_private_disk], address)
        for name, address in WORKER_ADDRESSES.items()
    ]
    with (
        create_s3_server(directory, BRIDGE_ADDRESS) as s3,
        start_dask(directory, s3.environment, BRIDGE_ADDRESS, workers) as scheduler,
        start_prefect(directory) as api,
        Client(scheduler) as client,
    ):
        bucket = s3.create_bucket(pytest.MonkeyPatch())
        config = write_project(directory, bucket)
        build = subprocess.run(
            [Path(sys.executable).with_name("lsa"), "build", config, "--scheduler", scheduler, "--json"],
            env=os.environ | get_prefect_environment(directory) | {"PREFECT_API_URL": api},
            capture_output=True,
            text=True,
        )
        assert build.returncode == 0, build.stderr
        assert json.loads(build.stdout)["outcome"] == "published"
        assert "Task run 'svd" in build.stderr
        networks = client.run(os.readlink, "/proc/self/ns/net").values()
        assert len({os.readlink("/proc/self/ns/net"), *networks}) == 3
        assert list(client.run(os.path.exists, config).values()) == [False, False]
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        store, copy = open_directory(f"{bucket}/space"), open_directory(directory / "copy")
        for file in store.list_files():
            copy.write(file.name, store.read(file.name))
    output_files = [
        *directory.glob("*.log"),
        *directory.glob("prefect.db*"),
        *directory.glob("copy/**/*.json"),
    ]
    assert SECRET_KEY.encode() not in b"".join([build.stderr.encode(), *map(Path.read_bytes, output_files)])
    return copy.url


if __name__ == "__main__":
    print(main(Path(sys.argv[1])))
