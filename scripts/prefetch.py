"""Makes the tests' slow, one-time downloads beforehand, so that they count against no test's time limit."""

import os
import shutil

from tests import packages, podman


def main() -> None:
    if not packages.CACHE.exists():
        print("==> Downloading the packages that the tests work on into .cache/", flush=True)
    for name in packages.DOWNLOADS:
        packages.download(name)
    if os.getuid() == 0 and shutil.which("debootstrap"):
        if not any(podman.CACHE.glob("*.tar")):
            print("==> Building the tests' container image into .cache/. This takes a few minutes, once.", flush=True)
        podman.root_archive()


if __name__ == "__main__":
    main()
