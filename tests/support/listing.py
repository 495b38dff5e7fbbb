"""Lists a folder that a running process is changing."""

import glob
from pathlib import Path


def live_glob(folder: Path, pattern: str) -> list[Path]:
    """Sorted. `Path.glob` of Python 3.11 fails if a folder goes while it looks."""
    names = glob.glob(pattern, root_dir=folder, include_hidden=True)
    return sorted(folder / name for name in names)
