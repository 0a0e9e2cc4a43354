"""Text that is stored compressed. PostgreSQL compresses only rows of over 2 KB by itself, and SQLite none."""

import zlib

from sqlalchemy import Dialect
from sqlalchemy.types import LargeBinary, TypeDecorator

# What nearly every answer and its reasons repeat, which then costs next to nothing. This is part of the stored format:
# nothing could be read if it changed. New wording that is not here only takes more space.
_USUAL_TEXT = (
    b'{"text":"","document_ids":["","latency_seconds":0.,"first_token_seconds":0.,"system_version":"","trace_id":"'
    b'"titles":["","finish_reason":"stop","prompt_tokens":"completion_tokens":'
    b'{"correctness":"The answer ","faithfulness":"The passages ","context_relevance":"","answer_relevance":"",'
    b'"sas":"","consistency":"","exact_match":"The answer differs from every reference.",'
    b'"precision@1":"the case names no relevant documents","precision@3":"the case names no relevant documents",'
    b'"precision@5":"the case names no relevant documents","recall@1":"the case names no relevant documents",'
    b'"recall@3":"the case names no relevant documents","recall@5":"the case names no relevant documents",'
    b'"ndcg@1":"the case names no relevant documents","ndcg@3":"the case names no relevant documents",'
    b'"ndcg@5":"the case names no relevant documents","mrr":"the case names no relevant documents",'
    b'"precision@1":"","precision@3":"","precision@5":"","recall@1":"","recall@3":"","recall@5":"",'
    b'"ndcg@1":"","ndcg@3":"","ndcg@5":"","mrr":"",'
    b'"appropriate_decline":"the case should be answered","no_false_decline":"",'
    b'"no_failure_indicator":"the case lists no failure indicators","tool_calls":"the case expects no tools",'
    b'"has_citation":"","citations_valid":"","not_truncated":"","language_match":""}'
)


class CompressedText(TypeDecorator[str]):
    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        packer = zlib.compressobj(zdict=_USUAL_TEXT)
        return None if value is None else packer.compress(value.encode()) + packer.flush()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else zlib.decompressobj(zdict=_USUAL_TEXT).decompress(value).decode()
