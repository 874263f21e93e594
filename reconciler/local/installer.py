"""The program that installs conda-forge packages. Arguments: the prefix, then the packages."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path


async def install(prefix: Path, packages: list[str]) -> None:
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="downloads-") as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        # The server's package asks for the kubelet, a quarter of the download, which never runs.
        needed = [record for record in records if record.name.normalized != "kubernetes-node"]
        await rattler.install(
            needed, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
        )


def main() -> None:
    status = 0
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's exceptions share no base class.
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # Finalizing the interpreter would race with rattler's native threads.


if __name__ == "__main__":
    main()
