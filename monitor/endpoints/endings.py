"""The usual ways in which a stream says that it is complete, for an endpoint whose settings name none."""

import re
from collections.abc import Sequence

from monitor.endpoints.paths import as_key, is_kind, search
from monitor.endpoints.replies import ReplyFrame, json_or_text, kind_of

_ENDS = re.compile(r"(.*[._-])?\[?(done|end|finish(ed)?|complete(d)?|final|stop|eos)\]?", re.IGNORECASE)
_FINISH_REASONS = ("choices[0].finish_reason", "candidates[0].finishReason", "finish_reason", "stop_reason")


class StreamEndings:
    """What one endpoint's streams have shown. Some services never mark the end, and merely close."""

    def __init__(self) -> None:
        self._are_marked = False

    def broke_off(self, last_frames: Sequence[ReplyFrame], pieces: int) -> bool:
        """Whether a closed stream was cut short, given its frames from the last of its `pieces` of text on."""
        if any(map(ending_in, last_frames)):
            self._are_marked = True
            return False
        # A stock reply often comes in one piece, from other code that leaves the mark out.
        if self._are_marked and pieces > 1:
            return True
        return bool(last_frames) and search("done", json_or_text(last_frames[-1].data)) is False  # as Ollama writes


def ending_in(frame: ReplyFrame) -> dict[str, str]:
    """The setting that names this frame as the end of a stream. Empty if it does not look like one."""
    data = frame.data.strip()
    for marker in frame.event or "", data if data.startswith("[") else "":
        if _ENDS.fullmatch(marker):
            return {"end_marker": marker}
    if not isinstance(document := json_or_text(data), dict):
        return {}
    if (kind := kind_of(document)) and _ENDS.fullmatch(kind[1]):
        return {"end_when": is_kind(kind)}
    flags = [as_key(key) for key, value in document.items() if value is True and _ENDS.fullmatch(key)]
    return next(({"end_when": path} for path in (*flags, *_FINISH_REASONS) if search(path, document)), {})
