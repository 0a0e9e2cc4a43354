"""Ragas's test set generator with its defaults. `benchmarks.generation` runs this in Ragas's own environment."""

import json
import re
import sys
import zlib
from pathlib import Path

import tiktoken


class FourCharacterTokens:
    """tiktoken downloads its vocabulary. Ragas uses it only to measure and cut text."""

    def encode(self, text, **_):
        return re.findall(r".{1,4}", text, re.S)

    def decode(self, tokens):
        return "".join(tokens)


tiktoken.get_encoding = tiktoken.encoding_for_model = lambda _: FourCharacterTokens()


def main(folder: str, size: str, url: str) -> None:
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_openai import ChatOpenAI
    from ragas.testset import TestsetGenerator

    class WordCounts(Embeddings):
        """Embedding calls are not counted against Ragas."""

        def embed_query(self, text):
            places = [zlib.crc32(word.encode()) % 64 for word in text.split()]
            return [float(places.count(place)) for place in range(64)]

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    documents = [Document(path.read_text(), metadata={"source": path.name}) for path in sorted(Path(folder).iterdir())]
    llm = ChatOpenAI(model="stand-in", base_url=url, api_key="stand-in")
    cases = TestsetGenerator.from_langchain(llm, WordCounts()).generate_with_langchain_docs(documents, int(size))
    print(json.dumps(len(cases)))


if __name__ == "__main__":
    main(*sys.argv[1:])
