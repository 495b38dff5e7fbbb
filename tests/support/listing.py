"""Lists a folder that a running process is changing."""

import glob
from contextlib import suppress
from pathlib import Path


def live_glob(folder: Path, pattern: str) -> list[Path]:
    """Sorted. `Path.glob` of Python 3.11 fails if a folder goes while it looks."""
    names = glob.glob(pattern, root_dir=folder, include_hidden=True)
    return sorted(folder / name for name in names)


def live_bytes(folder: Path, pattern: str) -> int:
    """The size of those files, but for any that go meanwhile."""
    total = 0
    for path in live_glob(folder, pattern):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
