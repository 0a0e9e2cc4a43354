from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Tally

SMALL_BI_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L-6-v2"


def item(answer, reference=None, *, question="What is the policy?", passages=None, **case):
    return Item(
        Case(id="q", question=question, reference_answer=reference, **case), Answer(text=answer, contexts=passages)
    )


async def grades(scorer, *items):
    """The grades of a scorer with one metric."""
    [metric] = scorer.versions
    return [own[metric] for own in await scorer.score(items, Tally())]


class Cache(dict):
    def recall(self, keys):
        return {key: self[key] for key in keys if key in self}

    def remember(self, values):
        self.update(values)
