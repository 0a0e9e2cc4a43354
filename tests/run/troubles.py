"""What the tests of overlapping troubles share."""

import re

from tests.support.judge import by_containment
from tests.support.rig import lost, right


def number_in(call):
    return int(re.search(r"\d+", call.question)[0])


def paraphrase(rig, *, wrong=(), without_document=()):
    """Each answer is new, as an LLM's would be, so that no stored verdict hides what the judge does."""

    def reply(number):
        said = (lost if number in without_document else right)(number)
        text = "No idea which." if number in wrong else said["answer"]
        return said | {"answer": f"{text} Reply {len(rig.endpoint.requests)}."}

    rig.reply = reply


def last(rig):
    return rig.webhook.requests[-1].json


def pages(rig):
    """The event of each critical message."""
    return [request.json["event"] for request in rig.webhook.requests if request.json["severity"] == "critical"]


def harsher(call):
    """A judge's rule: "partly" where it said "yes"."""
    return {axis: "partly" for axis, verdict in by_containment(call).items() if verdict == "yes" and axis != "declined"}
