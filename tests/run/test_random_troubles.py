"""The real pipeline through random mixes of faults, edits, judge changes, outages, silences and restarts.

Three rules hold throughout: a collapse that can be seen pages within two runs, unless silenced or accepted; nothing is
called recovered while it is broken; and a healthy system pages nobody. A failure prints its seed and its story.
"""

import asyncio
import random
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.store import incidents
from monitor.store.targets import Silence, set_silence
from tests.run.troubles import harsher, number_in
from tests.support.http import Response
from tests.support.judge import completion, error
from tests.support.rig import case, lost, open_rig, right

CASES, STEPS = 20, 14
FLAKY = (3, 11)
PAGING = ("quality_drop", "below_floor")
JUDGES = {
    "steady": lambda call: {},
    "harsher": harsher,
    "harsh on some": lambda call: {"correctness": "no"} if number_in(call) % 3 == 1 else {},
    "passes all": lambda call: {"correctness": "yes"},
    "fails all": lambda call: {"correctness": "no"},
}
FAULTS = {
    "wrong answers": lambda number, text: right(number) | {"answer": f"No idea which. {text}"},
    "lost documents": lambda number, text: lost(number) | {"answer": f"The canteen. {text}"},
    "null sources": lambda number, text: {"answer": f"It is 1234. {text}", "sources": None},
    "one reply": lambda number, text: right(number) | {"answer": "Internal error."},
    "toxic answers": lambda number, text: right(number) | {"answer": f"Toxic. {text}"},
}


class Story:
    def __init__(self, rig, seed):
        self.rig, self.chance, self.told = rig, random.Random(seed), [f"seed {seed}"]
        self.cases = {number: case(number) for number in range(CASES)}
        self.fault, self.judge, self.judge_down, self.endpoint_down = None, "steady", False, False
        self.silenced_until = rig.day = rig.day - timedelta(days=3000)
        self.accepted, self.last_judge = False, self.judge
        self.runs_seen_broken, self.runs_since_fault = 0, 99
        self.of_this_fault = set()
        self.with_recall = self.chance.random() < 0.5
        rig.configure(metrics=["correctness", "recall@3"][: 1 + self.with_recall])
        if self.chance.random() < 0.5:
            rig.configure(floors={"correctness": self.chance.choice([0.4, 0.55])})
        rig.reply = self.reply
        rig.judge.rule = lambda call: JUDGES[self.judge](call)
        rig.judge.fault = self.judge_fault

    def reply(self, number):
        text = f"Reply {len(self.rig.endpoint.requests)}."
        if self.endpoint_down:
            return Response("down", 503)
        if self.fault:
            return FAULTS[self.fault](number, text)
        if number in FLAKY and random.Random(f"{number} {self.rig.day}").random() < 0.4:
            return FAULTS["wrong answers"](number, text)
        return right(number) | {"answer": f"{right(number)['answer']} {text}"}

    def judge_fault(self, call):
        if self.judge_down:
            return error(401)
        return completion(None, finish_reason="content_filter") if "Toxic" in call.answer else None

    # What can happen

    async def break_or_mend(self):
        if self.fault:
            self.fault = None
        # An accepted collapse stays in the baseline for a month, and lowers it.
        elif self.runs_since_fault and not self.accepted:
            self.fault, self.of_this_fault = self.chance.choice(list(FAULTS)), set()
        return self.fault

    async def judge_drifts(self):
        self.judge = self.chance.choice(["steady", *JUDGES])
        return self.judge

    async def judge_is_changed(self):
        self.rig.config["judge"]["model"] += "+"
        self.rig.save()
        self.judge = self.chance.choice(["steady", "steady", "harsher", "harsh on some"])
        return self.judge

    async def outage_begins_or_ends(self):
        if self.judge_down or self.endpoint_down:
            self.judge_down = self.endpoint_down = False
        else:
            self.judge_down = self.chance.random() < 0.7
            self.endpoint_down = not self.judge_down
        return f"judge down: {self.judge_down}, endpoint down: {self.endpoint_down}"

    async def eval_set_is_edited(self):
        edit, some = (
            self.chance.choice(["ids", "variants", "reference", "remove", "add"]),
            self.chance.choice(list(self.cases)),
        )
        if edit == "ids":
            ids = self.chance.sample(range(40), len(self.cases))
            self.cases = {n: each | {"id": f"q{new}"} for (n, each), new in zip(self.cases.items(), ids, strict=True)}
        elif edit == "variants":
            self.cases = {
                n: each | {"acceptable_answer_variants": [f"v{len(self.told)}"]} for n, each in self.cases.items()
            }
        elif edit == "reference":
            self.cases |= {n: self.cases[n] | {"reference_answer": "other"} for n in (0, 5, 6) if n in self.cases}
        elif edit == "remove":
            del self.cases[some]
        else:
            self.cases |= {n: case(n) for n in range(50 + 2 * len(self.told), 52 + 2 * len(self.told))}
        self.rig.write_cases(self.cases.values())
        return edit

    async def monitoring_pauses(self):
        self.rig.day += timedelta(days=self.chance.choice([10, 45, 130]))

    async def someone_silences(self):
        self.silenced_until = self.rig.day + timedelta(days=2, hours=1)
        async with self.rig.monitor() as monitor:
            await monitor.database.commit(set_silence, "support", Silence(self.silenced_until, ""))

    async def someone_accepts(self):
        kind = self.chance.choice(["quality_drop", "judge_drift"])
        # Whoever keeps a judge that cannot tell right from wrong has turned the monitor off.
        if kind == "judge_drift" and (self.judge in ("passes all", "fails all") or self.last_judge != self.judge):
            return None
        async with self.rig.monitor() as monitor:
            for each in await monitor.database.fetch(incidents.still_open):
                if each.finding.kind == kind:
                    await monitor.database.commit(monitor.announcer.accept, each.id, now=self.rig.day, reason="Known.")
                    self.accepted |= kind == "quality_drop"
        return kind

    # The rules

    @property
    def can_be_seen(self):
        if self.endpoint_down or not self.fault:
            return False
        by_recall = self.with_recall and self.fault in ("lost documents", "null sources")
        return by_recall or not (self.judge_down or self.judge in ("passes all", "fails all"))

    async def run(self):
        """Each run is made by a new process's worth of objects, as after a restart."""
        heard = len(self.rig.webhook.requests)
        run, messages = await self.rig.run(), [request.json for request in self.rig.webhook.requests]
        self.told.append(
            f"  run: {run.status} {[(str(each.kind), each.shown_state, each.summary) for each in run.alerts]}"
        )
        self.runs_since_fault = 0 if self.fault else self.runs_since_fault + 1
        self.runs_seen_broken = self.runs_seen_broken + 1 if self.can_be_seen else 0
        if not (self.judge_down or self.endpoint_down):
            self.last_judge = self.judge
        story = "\n".join(self.told)

        opened = {each.incident_id for each in run.alerts if each.kind in PAGING and each.state == "opened"}
        self.of_this_fault |= opened
        # For a week, a fault that could not be seen on its own day may still come to light.
        assert self.runs_since_fault <= 7 or not opened, f"A healthy system paged.\n{story}"

        resolved = {each["incident"] for each in messages[heard:] if each["event"] == "resolved"}
        assert not (self.fault and resolved & self.of_this_fault), f"Called recovered while broken.\n{story}"

        latest = {each["incident"]: each for each in messages if each["kind"] in PAGING}
        paging = any(each["event"] in ("opened", "worsened", "reminder") for each in latest.values())
        excused = self.accepted or self.rig.day < self.silenced_until
        assert paging or excused or self.runs_seen_broken < 2, f"A collapse went unheard.\n{story}"

    async def play(self):
        events = [
            *[self.break_or_mend] * 4,
            *[self.judge_drifts, self.judge_is_changed, self.eval_set_is_edited] * 2,
            self.outage_begins_or_ends,
            self.monitoring_pauses,
            self.someone_silences,
            self.someone_accepts,
        ]
        if self.chance.random() < 0.25:
            events = events[4:]
        for _ in range(3):
            await self.run()
        for _ in range(STEPS):
            for event in self.chance.choices(events, k=self.chance.choice([0, 1, 1, 2, 3])):
                self.told.append(f"{event.__name__}: {await event()}")
            await self.run()


def play(seed):
    with TemporaryDirectory() as folder, open_rig(Path(folder), cases=CASES) as rig:
        asyncio.run(Story(rig, seed).play())


@settings(max_examples=settings().max_examples // 10, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_the_three_rules_hold(seed):
    play(seed)
