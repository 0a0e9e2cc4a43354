"""Is this a configuration that the database knows, perhaps edited since, or another one?

No one sign can say. A copy for staging has the same names and channels, two teams' containers have the same path, and
an edit can change any of them. In doubt it is another one: that is refused or kept apart, and so misleads nobody.
"""

from pathlib import PurePath

from monitor.domain.ownership import Profile


def is_edit_of(new: Profile, known: Profile, *, one_machine: bool, file_is_gone: bool) -> bool:
    """`one_machine` holds on SQLite, where a path means one file."""
    shared = new.targets.keys() & known.targets.keys()
    moved = {name for name in shared if new.targets[name].address != known.targets[name].address}
    asks_the_same = bool(shared - moved)
    if one_machine:
        return new.file == known.file or (file_is_gone and asks_the_same)
    if new.instance and known.instance:
        return (new.instance, PurePath(new.file).name) == (known.instance, PurePath(known.file).name)
    if moved and new.place != known.place:
        return False  # this is just what staging looks like, beside production
    renamed = {each.settings for each in new.targets.values()} & {each.settings for each in known.targets.values()}
    return new.file == known.file and (asks_the_same or (bool(shared or renamed) and new.has_channels_of(known)))


def is_copy_of(new: Profile, known: Profile) -> bool:
    """Such a file asks and tells just as the original would, wherever it lies."""
    alike = all(known.targets.get(name) == target for name, target in new.targets.items())
    return bool(new.targets) and alike and new.channels == known.channels
