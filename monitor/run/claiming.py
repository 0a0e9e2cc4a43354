"""A configuration claims its targets before it runs them. A target has one owner, who alone sends its alerts."""

import logging
import os
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self
from uuid import uuid4

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.config.targets import TargetSettings
from monitor.domain.alerts import CONFIGURATION
from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.domain.ownership import Profile, Scope, TargetDigests
from monitor.incidents.announce import Announcer
from monitor.incidents.recognition import is_copy_of, is_edit_of
from monitor.store import configurations, incidents, outbox, targets

log = logging.getLogger(__name__)

INSTANCE = "RAG_MONITOR_INSTANCE"
_DEFAULT_FILE = "monitor.yaml"


@dataclass(frozen=True)
class Claimant:
    config: Config
    profile: Profile
    database_folder: Path | None  # on SQLite

    @classmethod
    def of(cls, config: Config, database_file: Path | None) -> Self:
        # Links stay unresolved: Kubernetes and many deploy tools point one at each new version of the file.
        file = os.path.normpath(config.sources[0].absolute()) if config.sources else ""
        folder = database_file.parent if database_file else None
        profile = Profile(
            file=os.path.relpath(file, folder) if file and folder else file,
            place=_place(Path(file).parent) if file and not folder else "",
            instance="" if folder else os.environ.get(INSTANCE, ""),
            targets={target.name: _digests(target) for target in config.targets},
            channels={name: digest(each.destination)[:8] for name, each in config.alerts.named_channels()},
        )
        return cls(config, profile, folder)

    def claim(self, connection: Connection, so_far: Scope | None = None) -> Scope:
        """Raises InputError if a target is another's. A daemon that takes up an edit passes the scope it had."""
        targets.hold(connection, CONFIGURATION)  # one claim at a time
        known = configurations.profiles(connection)
        owner = so_far.owner if so_far and so_far.is_whole and so_far.owner in known else self._recognised(known)
        if owner is None and (original := self._original(known)):
            log.warning(
                "This file is a copy of %s, and may run only while it stays one. If it has taken that file's place, "
                "run `rag-monitor claim`.",
                known[original],
            )
            return Scope(original, frozenset({*self.profile.targets, CONFIGURATION}))
        owner_of = configurations.owners(connection)
        for name in self.profile.targets:
            if (holder := owner_of.get(name)) is None:
                self._give_way_to_the_default_file(connection, name)
            elif holder != owner and (name in known[holder].targets or _is_alerting(connection, name)):
                raise self._refusal(name, str(known[holder]))
        return self._record(connection, owner, known, self.profile.targets)

    def why_refused(self, connection: Connection) -> str | None:
        """Try a claim, and store nothing."""
        with connection.begin_nested() as attempt:
            try:
                self.claim(connection)
            except InputError as error:
                return str(error)
            finally:
                attempt.rollback()
        return None

    def take_over(self, connection: Connection, also: Collection[str] = ()) -> Scope:
        """Claim the targets whoever has them. A configuration that loses its last one is replaced altogether."""
        targets.hold(connection, CONFIGURATION)
        known, names = configurations.profiles(connection), {*self.profile.targets, *also}
        owner = self._recognised(known)
        replaced = [old for old, was in known.items() if old != owner and was.targets and was.targets.keys() <= names]
        scope = self._record(connection, owner, known, names)
        assert scope.owner
        for old in replaced:
            configurations.merge(connection, old, into=scope.owner)
        for incident in incidents.recent(connection, CONFIGURATION):
            if incident.owner is None:
                configurations.give_incident(connection, scope.owner, incident)
        return scope

    def visit(self, connection: Connection, name: str) -> Scope:
        """To accept or silence, which a copy without the channels may do too: it leaves the sending to the owner."""
        if (holder := configurations.owner_of(connection, name)) is None:
            self._give_way_to_the_default_file(connection, name)
            return Scope(None, frozenset({name} if self.profile.channels else ()))
        known = configurations.profiles(connection)
        theirs = known[holder].targets.get(name)
        if self._recognised(known) != holder and not (theirs and theirs.address == self.profile.targets[name].address):
            raise self._refusal(name, str(known[holder]))
        return Scope(holder, frozenset({name} if self.profile.channels == known[holder].channels else ()))

    def _recognised(self, known: Mapping[str, Profile]) -> str | None:
        folder, mine = self.database_folder, self.profile
        matches = [
            owner
            for owner, was in known.items()
            if is_edit_of(
                mine, was, one_machine=bool(folder), file_is_gone=not (folder and (folder / was.file).exists())
            )
        ]
        return max(matches, key=lambda owner: len(known[owner].targets.keys() & mine.targets.keys()), default=None)

    def _original(self, known: Mapping[str, Profile]) -> str | None:
        return next((owner for owner, was in known.items() if is_copy_of(self.profile, was)), None)

    def _record(
        self, connection: Connection, owner: str | None, known: Mapping[str, Profile], names: Collection[str]
    ) -> Scope:
        owner = owner or uuid4().hex[:12]
        before, owner_of = known.get(owner), configurations.owners(connection)
        inherits = not configurations.unclaimed(connection).isdisjoint(names)
        # A command typed beside the daemon may lack its environment.
        profile = replace(self.profile, instance=self.profile.instance or (before.instance if before else ""))
        if profile != before:
            configurations.save(connection, owner, profile)
        configurations.give(connection, owner, [name for name in names if owner_of.get(name) != owner])
        if inherits and not self._default_file:
            self._inherit_incidents(connection, owner)
        # Whoever had these targets until now addressed their messages, too.
        earlier = [
            known[old] for old in dict.fromkeys([owner, *(owner_of.get(name, owner) for name in names)]) if old in known
        ]
        announcer = Announcer(self.config.alerts, self.config.server.link_root, Scope(owner))
        if (channels := {name: to for was in earlier for name, to in was.channels.items()}) != profile.channels:
            announcer.follow_channels(connection, channels, profile.channels)
        return announcer.scope

    def _inherit_incidents(self, connection: Connection, owner: str) -> None:
        """An old incident about the configuration as a whole says whose it is only by the link in its messages."""
        alone = not configurations.unclaimed(connection) and len(configurations.profiles(connection)) == 1
        for incident in incidents.recent(connection, CONFIGURATION):
            told = outbox.last_message(connection, incident.id)
            links_here = not (told and told.link) or told.link.startswith(f"{self.config.server.link_root}/")
            if incident.owner is None and (alone or links_here):
                configurations.give_incident(connection, owner, incident)

    def _give_way_to_the_default_file(self, connection: Connection, name: str) -> None:
        """Nothing stored says whose an unclaimed history is. Beside monitor.yaml, it is unlikely to be this file's."""
        if name in configurations.unclaimed(connection) and self._default_file and self._default_file.watches(name):
            raise self._refusal(name, f"presumably the {_DEFAULT_FILE} beside this file")

    @cached_property
    def _default_file(self) -> Config | None:
        """The monitor.yaml beside this file, if it uses the same database."""
        if self.config.sources and (file := self.config.sources[0]).name != _DEFAULT_FILE:
            with suppress(InputError):
                default = load_config(file.with_name(_DEFAULT_FILE), ignore=("alerts", "server"))
                return default if default.database == self.config.database else None
        return None

    def _refusal(self, name: str, holder: str) -> InputError:
        return InputError(
            f"In this database, the target {name} belongs to another configuration ({holder}). Sharing it would mix "
            "their histories and end each other's alerts. Give this configuration a `database` of its own, or the "
            "target another name. If this one has taken the other's place, run `rag-monitor claim` with it."
        )


def _place(folder: Path) -> str:
    """A host name is not enough: containers on the host's network share it."""
    with suppress(OSError):
        status = folder.stat()
        return digest(socket.gethostname(), status.st_dev, status.st_ino)[:8]
    return ""


def _is_alerting(connection: Connection, name: str) -> bool:
    return any(not incident.withdrawn for incident in incidents.still_open(connection, name))


def _digests(target: TargetSettings) -> TargetDigests:
    written = to_jsonable_python(target.model_dump(exclude={"name", "dataset"}, exclude_defaults=True), fallback=str)
    if not (endpoint := target.endpoint):
        address = digest(target.service_names)[:8]
        return TargetDigests(address=address, settings=digest(address, written)[:8])
    address = digest(endpoint.url.get_secret_value().rpartition("@")[2], endpoint.body)[:8]
    settings = digest(address, target.require_dataset().name, written)[:8]
    # A key can choose the system that answers. So few digits of its digest can confirm no guess at it.
    keys = digest({name: value.get_secret_value() for name, value in endpoint.headers.items()})[:3]
    return TargetDigests(address=address, settings=settings + keys)
