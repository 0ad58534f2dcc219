"""Read the control-group settings that apply to this process, in version 1 or 2. Finds none outside Linux."""

import functools
import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_MEMBERSHIP = re.compile(r"^\d+:([^:\n]*):(/.*)$", re.MULTILINE)
# Of /proc/self/mountinfo: the group at the mount's top, the mount point, the type and the options.
_MOUNT = re.compile(r"^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S* (\S+)$", re.MULTILINE)


class _Mount(NamedTuple):
    top: str
    point: str
    is_version_2: bool
    options: list[str]


def folders(root: Path, controller: str) -> list[Path]:
    """The folders of this process's group and of each visible one around it: a limit can be set at any level."""
    groups = []
    for controllers, path in _MEMBERSHIP.findall(_text(root / "proc/self/cgroup")):
        group = PurePosixPath(path)
        # With "..", the process has left the container's groups, so their limits are not its own.
        if (controllers and controller not in controllers.split(",")) or ".." in group.parts:
            continue
        for top, point in _places(root, controller, controllers):
            # A container may see its own group mounted as the top one.
            inner = group.relative_to(top if group.is_relative_to(top) else "/")
            groups += [root / point.lstrip("/") / level for level in (inner, *inner.parents)]
    return groups


def words(path: Path) -> list[str]:
    return _text(path).split()


def numbers(path: Path) -> list[int]:
    """A file's positive numbers. "max" and -1 mean no limit, and so must 0, under which nothing could be running."""
    return [int(word) for word in words(path) if word.isdecimal() and int(word)]


def table(path: Path) -> dict[str, int]:
    """The names and numbers in a file such as memory.stat."""
    return {name: int(number) for name, number in re.findall(r"(?m)^(\w+) (\d+)$", _text(path))}


def _places(root: Path, controller: str, controllers: str) -> list[tuple[str, str]]:
    """The top group and the mount point of each mount of a hierarchy. Version 2 lists no `controllers`."""
    if controllers:
        mounts = [mount for mount in _mounts(root) if not mount.is_version_2 and controller in mount.options]
    else:
        mounts = [mount for mount in _mounts(root) if mount.is_version_2]
    usual = {controller, controllers} if controllers else {""}
    return [(mount.top, mount.point) for mount in mounts] or [("/", f"sys/fs/cgroup/{name}") for name in usual]


@functools.cache
def _mounts(root: Path) -> list[_Mount]:
    return [
        _Mount(_unescaped(top), _unescaped(point), kind == "cgroup2", options.split(","))
        for top, point, kind, options in _MOUNT.findall(_text(root / "proc/self/mountinfo"))
    ]


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
