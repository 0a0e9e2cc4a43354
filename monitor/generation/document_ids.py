"""Naming documents as the endpoint does: `faq/refunds.md` may be its `https://help.example.com/faq/refunds#2`."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from monitor.domain.errors import InputError
from monitor.endpoints.paths import without_part

AS_IT_IS = "{path}"
_PLACEHOLDER = re.compile(r"\{(path|url_path|path_stem|name|stem)\}")


class IdMapping(NamedTuple):
    id_format: str
    drop_parts: bool  # whether the endpoint's ids end in a page or chunk, which must be cut off


def checked_format(id_format: str) -> str:
    if not _PLACEHOLDER.search(id_format):
        raise InputError("--id-format needs one of {path}, {url_path}, {path_stem}, {name} or {stem}.")
    return id_format


def formatted(document: str, id_format: str) -> str:
    return _PLACEHOLDER.sub(lambda match: _forms(document)[match[1]], id_format)


def _forms(document: str) -> dict[str, str]:
    """The most telling first."""
    path_stem = posixpath.splitext(document)[0]
    return {
        "path": document,
        "url_path": quote(document),
        "name": posixpath.basename(document),
        "path_stem": path_stem,
        "stem": posixpath.basename(path_stem),
    }


def find_mapping(returned: Mapping[str, Sequence[str]]) -> IdMapping | None:
    """The plainest that explains the most. `returned` holds the endpoint's ids for a question about each document."""
    votes: Counter[IdMapping] = Counter()
    for document, ids in returned.items():
        votes.update(list(dict.fromkeys(mapping for each in ids for mapping in _mappings(document, each))))
    if not votes:
        return None
    best = min(votes, key=lambda each: (-votes[each], not each.drop_parts, len(_PLACEHOLDER.sub("", each.id_format))))
    # One match can be chance, unless it is exact.
    return best if best.id_format == AS_IT_IS or votes[best] >= min(2, len(returned)) else None


def format_of(named: Sequence[tuple[str, str]], preferred: str) -> str | None:
    """The format that gives most of these documents their ids. Of equals, `preferred` or else the plainest."""
    votes = Counter(
        each.id_format for document, name in named for each in _mappings(document, name) if not each.drop_parts
    )
    votes[preferred] = sum(formatted(document, preferred) == name for document, name in named)
    best = min(votes, key=lambda each: (-votes[each], each != preferred, len(_PLACEHOLDER.sub("", each))))
    return best if votes[best] else None


def _mappings(document: str, returned: str) -> list[IdMapping]:
    return [
        IdMapping(f"{theirs[: found.start()]}{{{name}}}{theirs[found.end() :]}", theirs != returned)
        for theirs in dict.fromkeys((returned, without_part(returned)))
        for name, form in _forms(document).items()
        for found in re.finditer(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", theirs)
    ]
