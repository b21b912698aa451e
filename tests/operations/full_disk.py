"""Build on a small tmpfs with increasing free space, and print the number of builds that got ENOSPC."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from lsa_pipeline import build_space
from lsa_pipeline.config import load_config
from lsa_pipeline.errors import StoreError
from lsa_pipeline.store import Store
from tests.support.small_corpus import assert_same_space, build_reference_space, write_input, write_project


def main(directory):
    (disk := directory / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    config = load_config(write_project(directory, store=f"{disk}/space"))
    build_space(config)
    for failure_count in itertools.count():
        version_number = failure_count + 1
        write_input(directory, version_number)
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - failure_count * 40_960))
        try:
            build_space(config)
            return failure_count
        except StoreError as error:
            message = str(error)
        assert os.strerror(errno.ENOSPC) in message, message
        current = Store(config.store).get_version()
        assert (current.number, current.verify_files()) == (version_number, [])
        (disk / "filler").unlink()
        build_space(config)
        assert_same_space(
            config.store, build_reference_space(directory / f"reference{version_number}", version_number)
        )


if __name__ == "__main__":
    print(main(Path(sys.argv[1])))
