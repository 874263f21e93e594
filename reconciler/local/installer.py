"""The program that installs conda packages.

Its arguments are the prefix, the channel, and a JSON list of choices, best first. Each choice is a
list of packages. It prints a failure's cause and cure. If it passes over the first choice, which
begins with `name ==version`, it prints the version that it took instead.
"""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, SolverError

_MAX_DETAIL = 1000  # The solver can list every build that it has ruled out.


async def install(prefix: Path, channel: str, choices: list[list[str]]) -> None:
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="downloads-") as downloads:
        gateway = rattler.Gateway(cache_dir=Path(downloads, "index"))
        machine = rattler.VirtualPackage.detect()
        for packages in choices:
            try:
                records = await rattler.solve(
                    [channel], packages, gateway=gateway, virtual_packages=machine
                )
                break
            except SolverError:
                if packages is choices[-1]:  # None of them is built for this machine.
                    raise
        # The server's package asks for the kubelet, a quarter of the download, which never runs.
        needed = [record for record in records if record.name.normalized != "kubernetes-node"]
        await rattler.install(
            needed, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
        )
    if packages != choices[0]:
        versions = {record.name.normalized: record.version for record in records}
        name, _, wanted = choices[0][0].partition(" ==")
        print(
            f"Installed {name} {versions[name]}, since the tested version, {wanted}, "
            f"is not available for this machine ({rattler.Subdir.current()}).",
            flush=True,
        )


def _explain(error: Exception, prefix: Path, channel: str) -> str:
    detail = str(error).strip()[:_MAX_DETAIL]
    if isinstance(error, SolverError):
        return f"{channel} has no build for this machine ({rattler.Subdir.current()}).\n{detail}"
    cure = f"Check that this machine can reach {channel}"
    if isinstance(error, GatewayError):
        return f"{detail}\n{cure}."
    # rattler raises one class for a download that broke off and for a file that it cannot write.
    return f"{detail}\n{cure}, and that the disk of {prefix.parent} has room."


def main() -> None:
    prefix, channel, choices = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    status = 0
    try:
        asyncio.run(install(prefix, channel, choices))
    except Exception as error:  # rattler's exceptions share no base class.
        print(_explain(error, prefix, channel), file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # Finalizing the interpreter would race with rattler's native threads.


if __name__ == "__main__":
    main()
