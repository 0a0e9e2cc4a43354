import numpy as np
import pytest

from monitor.domain.grades import Failed, Score, Skipped, Tally
from monitor.scorers.local.sas import SasScorer
from monitor.scorers.local.settings import LocalJudgeSettings, SasSettings
from monitor.scorers.local.worker import ModelWorker
from tests.scorers.local.scoring import SMALL_BI_ENCODER, SMALL_CROSS_ENCODER, Cache, grades, item

pytestmark = pytest.mark.asyncio(loop_scope="session")
either_kind = pytest.mark.parametrize("model", [SasSettings().model, SMALL_CROSS_ENCODER])
REFERENCE = "Refunds are paid within thirty days."


async def test_a_paraphrase_of_any_variant_scores_high_and_an_unrelated_answer_low(worker):
    case = {"reference": "Ask your manager.", "acceptable_answer_variants": (REFERENCE,)}
    close, far = await grades(
        SasScorer(SasSettings(), worker),
        item("You get your money back within a month.", **case),
        item("Penguins live in Antarctica.", **case),
    )
    assert close.value > 0.5 and REFERENCE in close.reason
    assert 0 <= far.value < 0.2


async def test_a_cross_encoder_gets_its_sigmoid_exactly_once(worker):
    texts = [
        "A construction budget of US $2.3 billion",
        "The Eiffel Tower, completed in 1889, symbolizes Paris's cultural magnificence.",
        "The Meiji Restoration in 1868 transformed Japan into a modernized world power.",
    ]
    scored = await grades(SasScorer(SasSettings(model=SMALL_CROSS_ENCODER), worker), *(item(t, t) for t in texts))
    assert np.mean([grade.value for grade in scored]) == pytest.approx(0.99997, abs=2e-5)


@either_kind
async def test_a_score_depends_on_neither_the_rest_of_its_batch_nor_the_batch_size(worker, model):
    items = [item(text, REFERENCE) for text in ("Never.", REFERENCE, "It takes a month, " * 9, "In about 4 weeks")]
    together = await grades(SasScorer(SasSettings(model=model), worker), *items)
    alone = [(await grades(SasScorer(SasSettings(model=model, batch_size=1), worker), own))[0] for own in items]
    assert [grade.value for grade in together] == pytest.approx([grade.value for grade in alone], abs=1e-5)


@either_kind
async def test_the_end_of_an_answer_beyond_the_window_counts(worker, model):
    start = f"{REFERENCE} " * 70
    kept, strayed = await grades(
        SasScorer(SasSettings(model=model), worker),
        item(start * 2, REFERENCE),
        item(start + "Penguins hunt fish under the ice. " * 70, REFERENCE),
    )
    assert strayed.value < kept.value - 1e-4  # cut off at the window, the two would be the same text
    assert "beyond the model's window" in strayed.reason


async def test_reference_embeddings_are_stored_and_then_used(worker):
    cache = Cache()
    scorer = SasScorer(SasSettings(), worker, cache)
    first = await grades(scorer, item("In a month.", REFERENCE))
    assert await grades(scorer, item("In a month.", REFERENCE)) == first

    [key] = cache
    cache[key] = (await worker.embed(["In a month."], SasSettings().model)).tobytes()
    assert (await grades(scorer, item("In a month.", REFERENCE)))[0].value == pytest.approx(1, abs=1e-5)


async def test_no_model_starts_for_items_that_need_none():
    finished = []
    async with ModelWorker() as idle:
        items = [item(" ", REFERENCE), item("Yes"), item("word " * 20_000, REFERENCE)]
        empty, unreferenced, huge = await SasScorer(SasSettings(), idle).score(items, Tally(advance=finished.append))
        assert idle.pid is None
    assert empty["sas"] == Score(0, "The answer is empty.")
    assert isinstance(unreferenced["sas"], Skipped)
    assert isinstance(huge["sas"], Failed) and "50,000" in huge["sas"].reason
    assert sum(finished) == 3


async def test_a_model_that_cannot_load_fails_every_item_and_is_named(worker, tmp_path):
    finished = []
    scorer = SasScorer(SasSettings(model=str(tmp_path / "absent")), worker)
    scored = await scorer.score([item("A month", REFERENCE)] * 300, Tally(advance=finished.append))
    [failure] = {own["sas"] for own in scored}
    assert isinstance(failure, Failed) and "absent" in failure.reason and "no such folder" in failure.reason
    assert sum(finished) == len(scored) == 300


async def test_an_entailment_model_is_refused_rather_than_misread(worker):
    [grade] = await grades(SasScorer(SasSettings(model=LocalJudgeSettings().model), worker), item("A", "B"))
    assert isinstance(grade, Failed) and "3 classes" in grade.reason


async def test_only_the_model_starts_a_new_history(worker):
    def version(**settings):
        return SasScorer(SasSettings(**settings), worker).versions

    assert version() == version(batch_size=1, device="cuda", token="secret") != version(model=SMALL_BI_ENCODER)


async def test_embeddings_are_unit_vectors_in_the_order_given(worker):
    vectors = await worker.embed(
        ["refund my order", "", "half \ud83d a pair", "I want my money back"], SMALL_BI_ENCODER
    )
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert (vectors[1:] @ vectors[0]).argmax() == 2
