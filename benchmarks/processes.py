"""What every side of a benchmark is run with."""

import shutil

ON_GPU = shutil.which("nvidia-smi") is not None
# The allocator settings that jaxformer gives itself.
ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**62),
    "MALLOC_MMAP_THRESHOLD_": str(2**31 - 1),
}
