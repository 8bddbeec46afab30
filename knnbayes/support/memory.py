"""The refusal of work that would not fit in memory."""

import os

from knnbayes.support.errors import InputError

_USABLE_SHARE = 0.75


def check_memory(needed_bytes: float, work: str, remedy: str) -> None:
    usable = _USABLE_SHARE * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8e9
    if needed_bytes > usable:
        raise InputError(
            f"{work} would need about {needed_bytes / 2**30:,.0f} GiB of memory, and {usable / 2**30:,.0f} GiB "
            f"can be used here: {remedy}"
        )
