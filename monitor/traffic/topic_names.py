"""A topic is named in users' words, and outlives their records. So its name follows the records that are left."""

from collections import defaultdict

from sqlalchemy import Connection

from monitor.store import traffic_copies, traffic_counts
from monitor.traffic.embeddings import shortened
from monitor.traffic.topics import topic_name, word_counts, words_in_name

_FORGOTTEN = "name deleted"


def renew(connection: Connection, target: str) -> None:
    """Call once records and topics have been deleted. Alerts get the new names, by which they also find their topic."""
    names = traffic_counts.topic_names(connection, target)
    renamed = _new_names(connection, target, names)
    traffic_counts.rename_topics(connection, target, renamed)
    current = {name: renamed.get(number, name) for number, name in names.items()}
    traffic_copies.rename_topics(connection, target, lambda name: current.get(name, _FORGOTTEN))


def _new_names(connection: Connection, target: str, names: dict[int, str]) -> dict[int, str]:
    """Of the topics whose name has a word that none of their records has. Usually the newest few settle that."""
    unseen = {number: words for number, name in names.items() if (words := words_in_name(name))}
    texts = defaultdict[int, list[str]](list)
    for number, question in traffic_counts.sorted_questions(connection, target) if unseen else ():
        texts[number].append(text := shortened(question))
        if number in unseen:
            unseen[number] -= word_counts([text]).keys()
            if not unseen[number]:
                del unseen[number]
            if not unseen:
                return {}
    background = [text for own in texts.values() for text in own]
    everywhere = word_counts(background)
    return {number: topic_name(number, texts[number], everywhere, len(background)) for number in unseen}
