"""Input past each limit is refused by the installed command within a cap on memory and processor time."""

import gzip
import os
import resource
import subprocess
import zipfile

import openpyxl
import pytest

from tests.support.command import COMMAND
from tests.support.http import Response

MEMORY_BYTES, CPU_SECONDS = 2**30, 30


def capped(folder, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory that the cap would count
    return subprocess.run(
        [COMMAND, *arguments], cwd=folder, env=environment, preexec_fn=cap, capture_output=True, text=True
    )


def aliases(levels):
    return "x-0: &l0 []\n" + "".join(f"x-{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, levels))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("deep.json", lambda: "[" * 5_000_000, "nested"),
        ("deep.jsonl", lambda: '{"question": ' + "[" * 1_000_000, "nested"),
        ("deep.yaml", lambda: "question: " + "[" * 1_000_000, "nested"),
        ("aliases.yaml", lambda: aliases(12), "aliases expand"),
        ("long.jsonl", lambda: '{"question": "' + "a" * 50_000_000 + '"}', "10,000,000"),
        ("rows.csv", lambda: "question\n" + "a\n" * 3_000_000, "1,000,000 rows"),
        ("columns.csv", lambda: "question" + ",x" * 1_000_000 + "\na", "2,000 columns"),
        ("monitor.yaml", lambda: aliases(12), "aliases expand"),
        ("monitor.yaml", lambda: aliases(7) + "targets: *l6", "aliases expand"),
        ("monitor.yaml", lambda: "#" * 20_000_000, "larger than 16 MB"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content())
    result = capped(tmp_path, *(["status"] if name == "monitor.yaml" else ["dataset", "show", name]))
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr[-500:]


@pytest.mark.parametrize(
    "reply",
    [
        lambda: Response(iter(lambda: b" " * 2**20, None), headers={"Content-Type": "application/json"}),
        lambda: Response(gzip.compress(bytes(2**24)) * 200, headers={"Content-Encoding": "gzip"}),
        lambda: Response("[" * 1_000_000, headers={"Content-Type": "application/json"}),
    ],
    ids=["endless", "compressed", "nested"],
)
def test_a_reply_past_a_limit_is_unanswered(rig, reply):
    rig.configure(sample_size=8)
    rig.reply = lambda number: reply()
    result = capped(rig.folder, "run")
    assert (result.returncode, "did not answer 8 of 8" in result.stderr) == (3, True), result.stderr[-500:]


def far_corner(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "question", "stray"
    book.save(path)


def swelling(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/a.xml", "w") as part,
    ):
        for _ in range(501):
            part.write(bytes(10**6))


@pytest.mark.parametrize(("write", "message"), [(far_corner, "20,000,000 cells"), (swelling, "500 MB")])
def test_a_workbook_past_a_limit_is_refused(tmp_path, write, message):
    write(tmp_path / "cases.xlsx")
    result = capped(tmp_path, "dataset", "show", "cases.xlsx")
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr[-500:]
