"""Read the control-group settings that apply to this process. Finds none outside Linux."""

from collections.abc import Iterator
from pathlib import Path


def settings(root: Path, controller: str, *names: str) -> Iterator[list[str]]:
    """The words of the named files, for each enclosing group that has them all.

    A limit can be set at any level, and a container may see its own group mounted as the top one.
    """
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / (controller if controllers else "")
        inner = Path(group.lstrip("/"))
        for level in (inner, *inner.parents):
            try:
                yield [word for name in names for word in (mount / level / name).read_text().split()]
            except OSError:
                continue
