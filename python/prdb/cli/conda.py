"""Installs conda packages: python -m prdb.cli.conda PREFIX CHANNEL SPEC...

A process of its own, which skips Python's shutdown: rattler's threads can abort an interpreter that is finalizing.
"""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, channel: str, *specs: str) -> None:
    records = await rattler.solve([channel], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's exceptions have no base class of their own
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
