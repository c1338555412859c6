"""Settings for a process that is wholly ours, the command's or a worker's. They must come before torch is imported."""

import gc
import os

# Python's 700 has the collector search the libraries' objects over and over while they load.
NEW_OBJECTS = 100_000


def tune_process() -> None:
    gc.set_threshold(NEW_OBJECTS)
    # Each step maps its activations anew, and on small pages the faults take up to a tenth of its time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
