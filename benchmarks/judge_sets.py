"""The labelled rows on which the local judge is fitted, and those on which it is measured.

No conversation, article or question is on both sides. MEMERAG, Q², RAGChecker and MTRAG-UN are held out whole.
"""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import written_cases
from benchmarks.labelled import Row, rows
from benchmarks.spoiling import KINDS, long_words, sentences, spoiled

Sets = dict[str, list[Row]]
Each = TypeVar("Each")

_DISTANT = 3  # turns


def sample(population: Sequence[Each], size: int) -> list[Each]:
    """A larger sample starts with the smaller one."""
    return random.Random(0).sample(population, len(population))[:size]


def balanced(labelled: Sequence[Row], good: int, bad: int) -> list[Row]:
    return [
        each
        for label, size in ((True, good), (False, bad))
        for each in sample([row for row in labelled if row["good"] == label], size)
    ]


def answered(row: Row, answer: str, good: bool) -> Row:
    return row | {"generated_answer": answer, "good": good}


def swapped(right: Sequence[Row], step: int = 1) -> list[Row]:
    """Each question with the answer to another."""
    return [answered(row, right[place - step]["generated_answer"], False) for place, row in enumerate(right)]


class JudgeSets:
    """Each row has `good`, its label."""

    def __init__(self, data: Path, *, held_out: bool) -> None:
        self._data = data
        self._held_out = held_out

    def phrases(self) -> Sets:
        """Correctness, against a name, a date or the like."""
        evouna = self.labelled("correctness", f"evouna_nq_{self._suffix}")
        chosen = evouna if self._held_out else balanced(evouna, 200, 160)
        written = [
            answered(
                self._case(fact.question, fact.value), getattr(fact, kind), kind in ("sentence", "reworded", "terse")
            )
            for fact in self._written(written_cases.FACTS)
            for kind in fact._fields[2:]
        ]
        sets = {"EVOUNA": chosen, "written, short references": written}
        lists = [case for case in written_cases.TWO_PARTS if not case.reference.endswith(".")]
        sets["written, near misses"] = self._pairs([*self._written(written_cases.NEAR_MISSES), *self._written(lists)])
        for language, denial in (("de", "Es war nicht {}, sondern etwas anderes."), ("zh", "不是{}。")):
            right = self._quoting(f"xquad_{language}", 30)
            sets[f"XQuAD {language}"] = (
                right
                + swapped(right)
                + [answered(row, denial.format(row["short_answer"]), False) for row in right[:12]]
            )
        return sets

    def prose(self) -> Sets:
        """Correctness, against a reference of sentences."""
        sets = {
            "MTRAG, LLM answers": self._llm_answers(),
            "MTRAG, a person's answer": self._persons_answers(),
            "EVOUNA, a long answer as the reference": self._evouna_long(),
            "SQuAD, excerpts": self._excerpts(),
            "real runs": self._real_runs(),
        }
        for kind in KINDS:
            most = 10 if self._held_out else 30 if kind == "the main point left out" else 12
            sets[kind] = [row for name in list(sets)[:5] for row in spoiled(sets[name], kind, most)]
        if not self._held_out:
            quoting = self._quoting("squad2", 80)[50:]
            terse = [
                answered(row, row["short_answer"], True)
                | {"reference_answer": row["generated_answer"], "acceptable_answer_variants": ()}
                for row in quoting
            ]
            sets["SQuAD, terse answers"] = terse + swapped(terse[:15])
        reworded = [
            answered(self._case(fact.question, fact.reworded), answer, answer == fact.sentence) | {"conflicts": True}
            for fact in self._written(written_cases.FACTS)
            for answer in (fact.sentence, fact.negated)
        ]
        return sets | {
            "written, long references": self._written_prose(),
            "written, reworded references": reworded,
            "written, synonyms": self._pairs(self._written(written_cases.SYNONYMS)),
        }

    def faithfulness(self) -> Sets:
        conversations = [
            row | {"good": row["rated"]["faithfulness"] > 3}
            for row in self._turns
            if row["contexts"] and row["rated"]["faithfulness"] != 3
        ]
        ragtruth = self.labelled("faithfulness", f"ragtruth_qa_{self._suffix}")
        sets = {"MTRAG": conversations, "RAGTruth": ragtruth, "written": self._written_claims()}
        sets["written, tables"] = self._written_tables()
        if self._held_out:
            quoting = [row for language in ("de", "zh") for row in self._quoting(f"xquad_{language}", 30)]
            return sets | {
                "MEMERAG": self.labelled("faithfulness", "memerag_test"),
                "Q²": sample(self.labelled("faithfulness", "q2_short_replies"), 200),
                "XQuAD": quoting + swapped(quoting),
            }
        first = [row for place, row in enumerate(ragtruth) if place < 180 or not row["good"]]
        lone = balanced(self._lone_sentences(first), 50, 50)
        supported = [
            row | {"reference_answer": row["generated_answer"]} for row in balanced(self._lone_sentences(first), 400, 0)
        ]
        hard = [row for kind in list(KINDS)[:3] for row in spoiled(supported, kind, 15)]
        whole = [row | {"reference_answer": row["contexts"][0]} for row in first if row["good"]][:85]
        sets["RAGTruth, spoiled"] = [row for kind in list(KINDS)[:3] for row in spoiled(whole, kind, 15)]
        sets["written, a misplaced value"] = [
            answered(self._case(fact.question), answer, False) | {"contexts": [fact.other_value, fact.elsewhere]}
            for fact in self._written(written_cases.FACTS)
            for answer in (fact.sentence, fact.reworded)
        ]
        return sets | {"RAGTruth, one sentence": lone, "RAGTruth, one spoiled sentence": hard}

    def context_relevance(self) -> Sets:
        turns = [row for row in self._turns if row["system"] == "reference" and row["answerability"] == "answerable"]
        follow_ups = []
        for row in turns:
            if row["history"]:
                others = [
                    other for other in self._distant(row, turns) if not set(other["contexts"]) & set(row["contexts"])
                ]
                follow_ups += [
                    row | {"good": True},
                    *(row | {"contexts": other["contexts"], "good": False} for other in others[:1]),
                ]
        facts = self._written(written_cases.FACTS)
        written = [
            self._case(fact.question) | {"contexts": [" ".join(own)], "good": good}
            for place, fact in enumerate(facts)
            for good, own in (
                (True, [facts[place - 1].sentence, fact.reworded]),
                (False, [facts[place - 1].sentence, fact.elsewhere]),
            )
        ]
        return {"MTRAG follow-ups": follow_ups, "SQuAD": self._lost_passages(), "written": written}

    def answer_relevance(self) -> Sets:
        """A wrong answer to the question is relevant. The answer to another question is not."""
        evouna = [
            row | {"good": True} for row in sample(self.labelled("correctness", f"evouna_nq_{self._suffix}"), 150)
        ]
        terse = [
            answered(row, row["short_answer"], True)
            for name in ("squad2", "xquad_de", "xquad_zh")
            for row in self._quoting(name, 30)
        ]
        written = [
            answered(self._case(fact.question), getattr(fact, kind), kind != "elsewhere")
            for fact in self._written(written_cases.FACTS)
            for kind in ("value", "reworded", "terse", "elsewhere")
        ]
        real = [row for row in self._real_runs() if row["gpt4"]["relevance"] == 5][:40]
        vocabulary = sorted(
            {word for row in rows(self._data, "squad2/corpus") for word in re.findall(r"\b[a-z]{4,}\b", row["text"])}
        )
        chance, conversations = random.Random(0), self._llm_answers()
        nonsense = [" ".join(chance.sample(vocabulary, chance.choice([3, 3, 3, 5, 12]))) for _ in range(200)]
        asked = sample([*evouna[:60], *terse, *written[::4], *real, *conversations], len(nonsense))
        return {
            "EVOUNA": evouna + swapped(evouna[:80]),
            "terse answers": terse + swapped(terse, 7)[::2],
            "written": written,
            "MTRAG": conversations,
            "real runs": [row | {"good": True} for row in real] + swapped(real[:20]),
            "nonsense": [
                answered(row, chance.choice([text, f"{text.capitalize()}."]), False)
                for row, text in zip(asked, nonsense, strict=False)
            ],
        }

    def declining(self) -> Sets:
        """Good is an answer, and bad a refusal. Nothing is fitted on these."""
        replies = [row | {"good": not row["should_decline"]} for row in rows(self._data, "decline/mtrag_un")]
        return {"MTRAG-UN": replies} if self._held_out else {}

    def preferences(self) -> list[tuple[Row, Row, bool]]:
        """RAGChecker's pairs of long answers of which people found one more correct, and whether that is the second."""
        return [
            (answered(case, row["answer_1"], True), answered(case, row["answer_2"], True), preference > 0)
            for row in rows(self._data, "correctness/ragchecker_pairs")
            if (preference := sum(row["correctness_label"]))
            for case in [row | {"reference_answer": " ".join(np.ravel(row["reference"]))}]
        ]

    def labelled(self, metric: str, name: str) -> list[Row]:
        return [row | {"good": bool(row["labels"][metric])} for row in rows(self._data, f"{metric}/{name}")]

    @property
    def _suffix(self) -> str:
        return "test" if self._held_out else "fit"

    def _half(self, groups: set[str]) -> list[str]:
        ordered, middle = sorted(groups), len(groups) // 2
        return ordered[middle:] if self._held_out else ordered[:middle]

    def _written(self, cases: Sequence[Each]) -> list[Each]:
        return [case for place, case in enumerate(cases) if (place % 3 == 0) == self._held_out]

    @staticmethod
    def _case(question: str, reference: str | None = None) -> Row:
        return {"id": question, "question": question, "reference_answer": reference, "generated_answer": ""}

    @cached_property
    def _turns(self) -> list[Row]:
        rated = rows(self._data, "long_answers/mtrag_rated")
        # Every other one, which leaves enough unfaithful answers to measure on.
        ours = sorted({row["conversation"] for row in rated})[not self._held_out :: 2]
        return [row for row in rated if row["conversation"] in ours]

    @staticmethod
    def _distant(row: Row, turns: list[Row]) -> list[Row]:
        """Turns of the same conversation that are on its subject, but not on this question."""
        own = [other for other in turns if other["conversation"] == row["conversation"]]
        distant = [other for other in own if abs(other["turn"] - row["turn"]) >= _DISTANT]
        return random.Random(row["id"]).sample(distant, len(distant))

    def _llm_answers(self) -> list[Row]:
        ours = {(row["question"], row["reference_answer"]) for row in self._turns}
        return [
            row | {"good": bool(row["labels"]["correctness"])}
            for row in rows(self._data, "long_answers/mtrag_correctness")
            if (row["question"], row["reference_answer"]) in ours
        ]

    def _persons_answers(self) -> list[Row]:
        """No set has two people's answers. So a top-rated LLM answer is the reference, and the person's is judged."""
        top = [row for row in self._turns if row["answerability"] == "answerable" and min(row["rated"].values()) == 4]
        people = [row for row in self._turns if row["system"] == "reference" and row["answerability"] == "answerable"]
        models = {(row["conversation"], row["turn"]): row for row in top if row["system"] != "reference"}
        found = []
        for row in people:
            if (model := models.get((row["conversation"], row["turn"]))) and row["rated"]["completeness"] == 4:
                right = row | {"reference_answer": model["generated_answer"], "good": True}
                found += [
                    right,
                    *(answered(right, other["generated_answer"], False) for other in self._distant(row, people)[:1]),
                ]
        return found

    def _evouna_long(self) -> list[Row]:
        """One system's right answer is the reference for another's, which people labelled."""
        by_question = defaultdict(list)
        for row in self.labelled("correctness", f"evouna_nq_{self._suffix}"):
            if "newbing" not in row["id"] and 0 < len(row["generated_answer"]) < 500:  # its footnotes are bare digits
                by_question[row["question"]].append(row)
        found = []
        for own in by_question.values():
            short = own[0]["reference_answer"]
            holding = [row for row in own if row["good"] and short.lower() in row["generated_answer"].lower()]
            if (
                holding
                and len((reference := max(holding, key=lambda row: len(row["generated_answer"])))["generated_answer"])
                > 100
            ):
                changes = {
                    "reference_answer": reference["generated_answer"],
                    "acceptable_answer_variants": (),
                    "short_answer": short,
                }
                found += [row | changes for row in own if row is not reference and (row in holding or not row["good"])]
        return balanced(found, *((50, 40) if self._held_out else (35, 30)))

    def _quoting(self, name: str, size: int) -> list[Row]:
        """The answer is the sentence of the passage that holds the reference."""
        passages = {row["id"]: row["text"] for row in rows(self._data, f"{name}/corpus")}
        articles = self._half({key.partition("#")[0] for key in passages})
        found = []
        for row in rows(self._data, f"{name}/cases"):
            if not row["should_decline"] and (key := row["relevant_document_ids"][0]).partition("#")[0] in articles:
                own = [part for sentence in sentences(passages[key]) for part in re.findall(r"[^。]+。?", sentence)]
                holding = [sentence for sentence in own if row["reference_answer"] in sentence]
                if len(holding) == 1 and len(holding[0]) < 260:
                    extra = {"short_answer": row["reference_answer"], "contexts": [passages[key]], "sentences": own}
                    found.append(answered(row, holding[0], True) | extra)
        return sample(found, size)

    def _excerpts(self) -> list[Row]:
        """Two excerpts of a passage that share the sentence with the answer, and may differ in the rest."""
        found = []
        for row in self._quoting("squad2", 50):
            chance, main = random.Random(row["id"]), row["generated_answer"]
            others = [sentence for sentence in row["sentences"] if sentence != main and len(sentence) < 260][:3]
            reference, answer = (
                " ".join(each for each in row["sentences"] if each in chosen)
                for chosen in [[main, *chance.sample(others, min(len(others), chance.randint(1, 2)))] for _ in range(2)]
            )
            if reference != answer:
                found.append(
                    answered(row, answer, True) | {"reference_answer": reference, "acceptable_answer_variants": ()}
                )
        return found

    def _real_runs(self) -> list[Row]:
        """Good is 4 or 5 for similarity from GPT-4, and bad is 1."""
        cases = {row["id"]: row for row in rows(self._data, "real_runs/cases")}
        ours = self._half({case["question"] for case in cases.values()})
        found = {
            (row["case"], row["gpt4"]["similarity"]): answered(
                cases[row["case"]], row["answer"], row["gpt4"]["similarity"] > 1
            )
            | {"gpt4": row["gpt4"]}
            for row in sample(rows(self._data, "real_runs/answers"), 2400)
            if cases[row["case"]]["question"] in ours
            and row["gpt4"]["similarity"] in (1, 4, 5)
            and row["run"] != "pig_latin"
        }
        return balanced(list(found.values()), *((40, 25) if self._held_out else (25, 20)))

    def _written_prose(self) -> list[Row]:
        facts = [
            answered(
                self._case(fact.question, fact.sentence), getattr(fact, kind), kind in ("value", "reworded", "terse")
            )
            | {"conflicts": kind in ("other_value", "negated")}
            for fact in self._written(written_cases.FACTS)
            for kind in ("value", *fact._fields[3:])
        ]
        longer = [*self._written(written_cases.TWO_PARTS), *self._written(written_cases.SIDE_REMARKS)]
        return facts + self._pairs([case for case in longer if case.reference.endswith(".")])

    def _pairs(self, cases: Sequence[Sequence[str]]) -> list[Row]:
        return [
            answered(self._case(question, reference), answer, answer == right)
            for question, reference, right, wrong in cases
            for answer in (right, wrong)
        ]

    def _written_claims(self) -> list[Row]:
        facts, found = self._written(written_cases.FACTS), []
        for place, fact in enumerate(facts):
            before = facts[place - 1]
            case = self._case(fact.question) | {"contexts": [f"{before.sentence} {fact.sentence}", before.elsewhere]}
            found += [
                answered(case, answer, True)
                for answer in (fact.value, fact.reworded, f"{fact.reworded} {before.reworded}")
            ]
            wrong = (fact.other_value, fact.negated, f"{fact.sentence} {fact.elsewhere}", facts[place - 5].value)
            found += [answered(case, answer, False) for answer in wrong]
        return found

    def _written_tables(self) -> list[Row]:
        """A sentence's two values as a table, in their places and exchanged."""
        table = "| {} | {} |\n|---|---|\n| {} | {} |\n| {} | {} |".format
        return [
            answered(self._case("How do they compare?") | {"contexts": [passage]}, answer, good)
            for passage, *headings, one, first, other, second in self._written(written_cases.TABLES)
            for answer, good in (
                (table(*headings, one, first, other, second), True),
                (table(*headings, one, second, other, first), False),
            )
        ]

    @staticmethod
    def _lone_sentences(ragtruth: list[Row]) -> list[Row]:
        """Short answers, which RAGTruth lacks: a sentence of a faithful answer, or one that people marked."""
        found = []
        for row in ragtruth:
            marked = [long_words(row["generated_answer"][start:end]) for start, end in row["unsupported_spans"]]
            for sentence in sentences(row["generated_answer"]):
                own = long_words(sentence)
                is_marked = any(span and len(own & span) > 0.8 * min(len(own), len(span)) for span in marked)
                if len(own) > 6 and sentence.endswith(".") and (row["good"] or is_marked):
                    found.append(answered(row, sentence, row["good"]) | {"unsupported_spans": None})
        return found

    def _lost_passages(self) -> list[Row]:
        """A question's own passage, against the best that keyword search finds once that passage is lost."""
        corpus = rows(self._data, "squad2/corpus")
        vectorizer = TfidfVectorizer(sublinear_tf=True)
        matrix = vectorizer.fit_transform(row["text"] for row in corpus)
        found = []
        for case in self._quoting("squad2", 50):
            order = np.argsort(-(matrix @ vectorizer.transform([case["question"]]).T).toarray()[:, 0])
            other = next(corpus[place] for place in order if corpus[place]["id"] not in case["relevant_document_ids"])
            found += [case, case | {"contexts": [other["text"]], "good": False}]
        return found
