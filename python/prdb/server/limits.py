"""The settings that bound inference."""

from prdb.inference import cores
from prdb.inference.budget import Budget
from prdb.server.spi import check_interrupts, prepared


def new_budget() -> Budget:
    (limits,) = prepared("SELECT * FROM prdb.budget()").execute()
    cores.use(limits["cores"])
    return Budget(limits["seconds"], limits["memory_bytes"], check_interrupts)
