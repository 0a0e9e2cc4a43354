"""The local judge's rulings on one answer."""

from collections.abc import Sequence

from scipy.special import expit, softmax

from monitor.domain.answers import Item
from monitor.domain.grades import Grade, Grades, Score
from monitor.scorers.judged import Declining, ruled_grades
from monitor.scorers.local.child.models import CrossEncoder, Models
from monitor.scorers.local.child.text import quoted, sentences
from monitor.scorers.local.jobs import Source
from monitor.scorers.local.settings import LocalJudgeSettings


def rule(item: Item, metrics: Sequence[str], settings: LocalJudgeSettings, models: Models) -> Grades:
    case, answer = item
    nli = models.of_kind(CrossEncoder, Source(settings.model, settings.device, settings.token))

    def entailed(pairs: list[tuple[str, str]]) -> float:
        return float(softmax(nli.logits(pairs), axis=1)[:, nli.labels.index("entailment")].max())

    claims = sentences(answer.text)
    declined = entailed([(claims[0], "I do not know the answer."), (claims[0], "I have no information.")]) > 0.8
    rulings: dict[str, Grade] = {}
    if "correctness" in metrics:
        right = entailed([(f"{case.question} {answer.text}", f"{case.question} {r}") for r in case.references]) > 0.5
        rulings["correctness"] = Score(float(right), f"It {'states' if right else 'does not state'} the reference.")
    if "faithfulness" in metrics and answer.contexts:
        support, claim = min((entailed([(p, claim) for p in answer.contexts]), claim) for claim in claims)
        rulings["faithfulness"] = Score(support, f"Least supported: {quoted(claim)}")
    if "context_relevance" in metrics:
        ranker = models.of_kind(CrossEncoder, Source(settings.relevance_model, settings.device, settings.token))
        logits = ranker.logits([(case.question, passage) for passage in answer.contexts or ()])
        rulings["context_relevance"] = Score(float(expit(logits.max())), f"Passage {logits.argmax() + 1} is the best.")
    declining = Declining(declined, f"It {'declines' if declined else 'answers'}: {quoted(claims[0])}")
    return ruled_grades(metrics, item, declining, rulings)
