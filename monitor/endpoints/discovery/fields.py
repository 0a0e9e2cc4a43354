"""Finding the answer, passages, ids and version in a reply of unknown shape."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from monitor.endpoints.endings import ending_in
from monitor.endpoints.mapping import as_text
from monitor.endpoints.paths import as_key, is_kind
from monitor.endpoints.replies import ReplyFrame, json_or_text, kind_of

# Best first. Names are compared in lower case, without `_` and `-`.
# fmt: off
_ANSWER = (
    "answer", "finalanswer", "answertext", "generatedanswer", "response", "reply", "outputtext", "output", "completion",
    "generatedtext", "result", "content", "text", "token", "delta", "chunk", "replies", "answers", "message", "summary",
    "data",
)
_TEXT = ("text", "pagecontent", "content", "chunktext", "passage", "snippet", "chunk", "excerpt", "body", "quote")
_ID = (
    "documentid", "docid", "sourceid", "fileid", "id", "source", "filename", "filepath", "file", "path", "url", "uri",
    "documentname", "title", "name",
)
_VERSION = (
    "systemversion", "indexversion", "appversion", "version", "modelversion", "revision", "build", "commit", "model",
    "modelname", "modelid",
)
_TITLE = ("title", "documenttitle", "documentname", "name", "filename")
_DETAILS = {"finish_reason": ("finishreason", "stopreason", "donereason"), "trace_id": ("traceid",)}
_USAGE = {
    "prompt_tokens": ("prompttokens", "inputtokens", "prompttokencount", "promptevalcount"),
    "completion_tokens": ("completiontokens", "outputtokens", "candidatestokencount", "evalcount"),
    "cost": ("cost", "totalcost", "costusd", "totalprice"),
}
# fmt: on
_RETRIEVED = re.compile(
    "source|context|doc|passage|chunk|citation|reference|retriev|evidence|hits|matches|nodes|results"
)
_NO_ANSWER = re.compile("(id|status|type|event|role|model|version|question|query|prompt|input|time|url|reason|edat)$")
_ASIDE = re.compile("think|thought|reasoning|status|progress|debug|steps|tool|^logs?$|suggest|follow|related|history")
_NUMBERED = re.compile("(ids?|version|revision|build|answer|sources|tokens|count|cost(usd)?|price)$")
_ITEMS_SEEN = 50


class FieldPath(NamedTuple):
    """Values that the same expression finds."""

    event: str | None
    kind: tuple[str, str] | None
    steps: tuple[str | None, ...]
    """Keys, with None for each item of a list."""

    @property
    def names(self) -> list[str]:
        words = [self.event or "", self.kind[1] if self.kind else "", *filter(None, self.steps)]
        return [re.sub("[-_]", "", word.lower()) for word in words if word]

    @property
    def name(self) -> str:
        return self.names[-1] if self.names else ""

    @property
    def is_aside(self) -> bool:
        return any(map(_ASIDE.search, self.names))

    def path(self, item: str) -> str:
        keys = (item if key is None else "." + as_key(key) for key in self.steps)
        path = "".join(keys).removeprefix(".") or "@"
        return f"[@][?{is_kind(self.kind)}] | [0] | {path}" if self.kind else path


def _walk(value: Any, steps: tuple[str | None, ...] = ()) -> Iterator[tuple[tuple[str | None, ...], Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _walk(item, (*steps, key))
    elif isinstance(value, list) and value:
        for item in value[:_ITEMS_SEEN]:
            yield from _walk(item, (*steps, None))
    else:
        yield steps, value


def _rank(name: str, names: Sequence[str]) -> int:
    return len(names) - names.index(name) if name in names else 0


def _is_prose(texts: list[str]) -> bool:
    """A bare list of sources may hold passages or the names of files."""
    if all(re.search(r"^https?://|\.\w{2,5}(#.*)?$", text[-200:]) for text in texts):
        return False
    return any(len(text.split()) > 2 or (len(text) > 20 and not text.isascii()) for text in texts)


class SampleReply:
    """A reply to one question: one frame, or a stream's."""

    def __init__(self, frames: Sequence[ReplyFrame], *, streamed: bool, question: str) -> None:
        self.frames = [frame for frame in frames if frame.data or frame.event not in (None, "message")]
        self.documents = [json_or_text(frame.data) for frame in self.frames]
        self._streamed, self._question = streamed, question
        self._texts: dict[FieldPath, list[str]] = defaultdict(list)
        self._empty_lists: list[FieldPath] = []
        self._plain: set[str | None] = set()
        for frame, document in zip(self.frames, self.documents, strict=True):
            if frame.data == "[DONE]" or not frame.data:
                continue
            event = None if frame.event == "message" else frame.event
            if document is frame.data:
                self._plain.add(event)
            for steps, value in _walk(document):
                leaf = FieldPath(event, kind_of(document) if streamed else None, steps)
                if value == []:
                    self._empty_lists.append(leaf)
                elif (text := as_text(value)) is not None and (isinstance(value, str) or _NUMBERED.search(leaf.name)):
                    self._texts[leaf].append(text)

    def _is_retrieved(self, leaf: FieldPath) -> bool:
        holder = leaf._replace(steps=leaf.steps[: leaf.steps.index(None)]) if None in leaf.steps else leaf
        return any(map(_RETRIEVED.search, holder.names))

    def _may_be_answer(self, leaf: FieldPath) -> bool:
        texts = self._texts[leaf]
        if texts == [self._question] or leaf.is_aside:
            return False
        if leaf.name == "answer":
            return True
        if None in leaf.steps and self._is_retrieved(leaf):
            return False
        if leaf.name in _ANSWER or not leaf.steps:
            return True
        return " " in "".join(texts) and not (_NO_ANSWER.search(leaf.name) or self._is_retrieved(leaf))

    def _may_be_passages(self, leaf: FieldPath) -> bool:
        if leaf.is_aside or self._question in self._texts[leaf]:
            return False
        if None not in leaf.steps:  # One string of passages, or a stream's frame for each.
            one_by_one = self._streamed and self._is_retrieved(leaf) and leaf.name in _TEXT
            return one_by_one or leaf.name.endswith("context")
        return leaf.name in _TEXT or (
            self._is_retrieved(leaf) and leaf.name not in _ID and _is_prose(self._texts[leaf])
        )

    def _answer_leaf(self) -> FieldPath | None:
        def score(leaf: FieldPath) -> tuple[bool, bool, int, int]:
            named = max((_rank(name, _ANSWER) for name in leaf.names), default=0) if leaf.name in _ANSWER else 0
            pieces = len(self._texts[leaf]) if self._streamed and None not in leaf.steps else 1
            return named > 0, pieces > 1, named - 5 * leaf.steps.count(None), sum(map(len, self._texts[leaf]))

        return max(filter(self._may_be_answer, self._texts), key=score, default=None)

    def answer(self) -> dict[str, Any]:
        """The settings that read the answer; empty if there seems to be none."""
        leaf = self._answer_leaf()
        if leaf is None:
            return {}
        # Where a reply is the whole conversation, the answer is its last turn.
        path = leaf.path("[-1]" if self._question in self._texts[leaf] else "[0]")
        found: dict[str, Any] = {"answer": None if leaf.event in self._plain and not leaf.steps else path}
        if leaf.event or any(frame.event not in (None, "message") for frame in self.frames):
            found["answer_event"] = leaf.event or "message"
        return found

    def is_cumulative(self) -> bool:
        leaf = self._answer_leaf()
        pieces = [piece for piece in self._texts[leaf] if piece] if leaf and self._streamed else []
        return len(set(pieces)) > 1 and all(later.startswith(earlier) for earlier, later in pairwise(pieces))

    def ending(self) -> dict[str, str]:
        return ending_in(self.frames[-1]) if self._streamed and self.frames else {}

    def _passage_leaf(self) -> FieldPath | None:
        answer = self._answer_leaf()

        def score(leaf: FieldPath) -> tuple[bool, bool, int]:
            return self._is_retrieved(leaf), leaf.name in _TEXT, sum(map(len, self._texts[leaf]))

        candidates = [leaf for leaf in self._texts if leaf != answer and self._may_be_passages(leaf)]
        return max(candidates, key=score, default=None)

    def contexts(self) -> str | None:
        leaf = self._passage_leaf()
        return leaf.path("[]") if leaf else None

    def document_ids(self, expected: Collection[str] = ()) -> str | None:
        """Of several fields that could name a document, the one that the eval set uses."""
        passages = self._passage_leaf()

        def score(leaf: FieldPath) -> tuple[bool, bool, int]:
            beside = passages is not None and leaf.steps[:1] == passages.steps[:1]
            return any(text in expected for text in self._texts[leaf]), beside, _rank(leaf.name, _ID)

        candidates = [
            leaf
            for leaf, texts in self._texts.items()
            if leaf != passages
            and (self._is_retrieved(leaf) or (passages and leaf.steps[:1] == passages.steps[:1]))
            and (None in leaf.steps or self._streamed)
            and (leaf.name in _ID or leaf.steps[-1:] == (None,) or score(leaf)[0])
        ]
        best = max(candidates, key=score, default=None)
        return best.path("[]") if best else None

    def for_empty_list(self) -> dict[str, str]:
        """With nothing retrieved the fields cannot be seen, so these try the usual ones."""
        leaf = next(
            (leaf for leaf in self._empty_lists if _RETRIEVED.search(leaf.name) and "ids" not in leaf.name), None
        )
        if leaf is None:
            return {}
        return {
            "contexts": f"{leaf.path('[]')}[].not_null(text, page_content, content, snippet, chunk)",
            "document_ids": f"{leaf.path('[]')}[].not_null(document_id, doc_id, id, source, metadata.source)",
        }

    def version(self) -> str | None:
        return self._named(_VERSION)

    def details(self, document_ids: str | None) -> dict[str, Any]:
        """The mappings of the finish reason, trace id and usage, and of titles that stand beside these ids."""
        found: dict[str, Any] = {key: self._named(names) for key, names in _DETAILS.items()}
        found["usage"] = {key: path for key, names in _USAGE.items() if (path := self._named(names))}
        holder = (document_ids or "").rpartition("[]")[0]
        paths = {leaf.name: leaf.path("[]") for leaf in self._texts if holder and leaf.path("[]").startswith(holder)}
        title = next((paths[name] for name in _TITLE if name in paths), None)
        found["titles"] = title if title != document_ids else None
        return {key: value for key, value in found.items() if value}

    def _named(self, names: Sequence[str]) -> str | None:
        """A field that a reply has once, and not for each passage or step."""
        once = (leaf for leaf in self._texts if None not in leaf.steps or leaf.steps[0] in ("choices", "candidates"))
        leaves = [leaf for leaf in once if leaf.name in names]
        best = max(leaves, key=lambda leaf: (_rank(leaf.name, names), -len(leaf.steps)), default=None)
        return best.path("[0]") if best else None
