"""How a database tells apart the configurations that share it, and what a process may do for one."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetDigests:
    address: str  # what is asked: the URL and the body
    settings: str  # all but the name


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """What a configuration is known by. It is stored, so it holds digests and no secret."""

    file: str  # absolute; on SQLite, from the database's folder, so that the two can move together
    place: str = ""  # the machine and the very folder of that file; containers differ in it, though their paths agree
    instance: str = ""  # RAG_MONITOR_INSTANCE
    targets: Mapping[str, TargetDigests]
    channels: Mapping[str, str]  # each name, with a digest of its destination

    def has_channels_of(self, other: "Profile") -> bool:
        return set(self.channels.values()) == set(other.channels.values())

    def __str__(self) -> str:
        return f"{self.file} of {self.instance}" if self.instance else self.file


@dataclass(frozen=True, slots=True)
class Scope:
    """The incidents and messages that a process looks after."""

    owner: str | None = None  # a configuration's id; None for what no configuration has claimed
    only: frozenset[str] | None = None  # a copy of a configuration sees to the targets that it lists, and no others

    @property
    def is_whole(self) -> bool:
        return self.only is None

    def covers(self, target: str, owner: str | None) -> bool:
        return owner == self.owner and (self.only is None or target in self.only)
