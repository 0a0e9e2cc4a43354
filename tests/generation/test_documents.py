import json
import zipfile
import zlib
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.datasets.rows import Unreadable
from monitor.domain.errors import InputError
from monitor.generation.capped import CappedProcess
from monitor.generation.documents import Document, _parsed
from monitor.generation.index import PassageIndex
from monitor.generation.markup import Paragraph
from monitor.generation.passages import flat, passages_of

FACT = "A café refund is paid within 5 working days."
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def pdf(*lines):
    drawn = b"BT /F1 10 Tf 40 700 Td 12 TL " + b" ".join(b"(%s) '" % line.encode("cp1252") for line in lines) + b" ET"
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F1 %s>>>>>>endobj\n"
        b"4 0 obj<</Length %d>>stream\n%s\nendstream endobj\ntrailer<</Root 1 0 R>>\n%%%%EOF"
    ) % (font, len(drawn), drawn)


def write_word(path, heading, text):
    body = f'<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>{heading}</w:t></w:r></w:p>'
    body += f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{WORD}"><w:body>{body}</w:body></w:document>')


def read(path):
    with PassageIndex(path) as index:
        found = {name: [(each.headings, each.text) for each in index.passages(name)] for name in index.documents()}
        return found, dict(index.skipped)


def test_every_format_gives_the_same_sentence_under_its_path(tmp_path):
    (tmp_path / "faq").mkdir()
    marked = FACT.replace("5 working", "**5\r\nworking**")
    (tmp_path / "faq/a.md").write_bytes(f"\ufeff---\r\nauthor: x\r\n---\r\n# Refunds\r\n{marked}".encode())
    (tmp_path / "b.TXT").write_text(FACT)
    page = f"<meta charset=windows-1252><nav>Home</nav><h1>Refunds</h1><script>x()</script><!-- old --><p>{FACT}"
    (tmp_path / "c.html").write_bytes(page.encode("cp1252"))
    (tmp_path / "d.pdf").write_bytes(pdf("A café refund is paid within", "5 working days."))
    write_word(tmp_path / "e.docx", "Refunds", FACT)
    (tmp_path / "f.jsonl").write_text(json.dumps({"id": 7, "title": "Refunds", "text": FACT}))
    titled = dict.fromkeys(("faq/a.md", "c.html", "e.docx", "7"), "Refunds") | {"b.TXT": "", "d.pdf": ""}
    assert read(tmp_path) == ({name: [(title, FACT)] for name, title in titled.items()}, {})


def test_text_and_pdf_have_headings_where_a_short_line_stands_amid_prose(tmp_path):
    lines = ["Returns", "1. Refunds", FACT, "Do not forget these things:", "The receipt", "Tape the box."]
    (tmp_path / "a.pdf").write_bytes(pdf(*lines[:3], "Fee 5 euros", FACT))
    (tmp_path / "b.txt").write_text(f"Returns\n=======\n\n1. Refunds\n\n{FACT}\nPacking\nTape the box.")
    (tmp_path / "c.txt").write_text("\n".join(lines[3:]))
    assert read(tmp_path)[0] == {
        "a.pdf": [("Returns > Refunds", f"{FACT} Fee 5 euros\n{FACT}")],
        "b.txt": [("Returns > Refunds", FACT), ("Returns > Packing", "Tape the box.")],
        "c.txt": [("", "\n".join(lines[3:]))],
    }


def test_a_file_that_cannot_be_read_is_named_and_the_rest_are_read(tmp_path):
    (tmp_path / "good.jsonl").write_text(f'{{"id": "a", "text": "{FACT}"}}\n{{"id": "b"}}\n{{broken')
    (tmp_path / "scan.pdf").write_bytes(pdf("3"))
    (tmp_path / "dangling.md").symlink_to("nowhere")
    for name in "cut.pdf", "cut.docx", "latin.txt", "old.doc", "logo.png", ".hidden.md", "~$open.docx":
        (tmp_path / name).write_bytes(b"caf\xe9")
    found, skipped = read(tmp_path)
    assert found.keys() == {"a"}
    causes = {"scan.pdf": "scan", "cut.pdf": "damaged", "cut.docx": "damaged", "latin.txt": "UTF-8", "old.doc": ".docx"}
    causes |= {"good.jsonl, line 2": "no `text`", "good.jsonl, line 3": "JSON", "dangling.md": "regular file"}
    assert skipped.keys() == causes.keys()
    assert all(cause in skipped[name] for name, cause in causes.items())


def test_a_path_with_nothing_to_read_is_an_error_that_says_why(tmp_path):
    (tmp_path / "scan.pdf").write_bytes(pdf())
    with pytest.raises(InputError, match=r"scan\.pdf: it holds no text"):
        PassageIndex(tmp_path)
    with pytest.raises(InputError, match="no such folder"):
        PassageIndex(tmp_path / "missing")


def test_lists_tables_and_sections_keep_their_shape(tmp_path):
    text = "# Plans\n## Steps\nTo pause:\n\n1. Sign in\n2. Press *Pause*\n\n## Fees\n|Plan|Fee|\n|-|-|\n|Pro|9|"
    (tmp_path / "a.md").write_text(text)
    assert read(tmp_path / "a.md")[0] == {
        "a.md": [("Plans > Steps", "To pause:\nSign in\nPress Pause"), ("Plans > Fees", "Plan | Fee\nPro | 9")]
    }


@given(st.lists(st.lists(st.sampled_from([FACT, "Steps:", "\n", "- 1. Sign in", "x" * 90]), max_size=90), max_size=4))
def test_passages_lose_no_text_and_stay_short(paragraphs):
    texts = [" ".join(pieces) for pieces in paragraphs]
    passages = [passage.text for _, passage in passages_of(Document("a", list(map(Paragraph, texts))))]
    assert flat(" ".join(passages)) == flat(" ".join(texts))
    assert all(len(text) <= 3100 for text in passages)


def test_a_link_is_followed_only_within_the_folder(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.md").write_text(FACT)
    (tmp_path / "private.txt").write_text("Not for a prompt.")
    for name, to in {"inside.md": "a.md", "outside.md": "../private.txt", "circle.md": "circle.md"}.items():
        (folder / name).symlink_to(to)
    found, skipped = read(folder)
    assert (set(found), set(skipped)) == ({"a.md", "inside.md"}, {"outside.md", "circle.md"})


@pytest.mark.parametrize("word", ["word ", "QUJD"])
def test_text_with_no_full_stop_is_cut_into_passages_too(tmp_path, word):
    (tmp_path / "a.txt").write_text(word * 5000)
    assert max(len(text) for _, text in read(tmp_path)[0]["a.txt"]) < 2000


def test_a_file_that_takes_too_much_memory_or_time_is_given_up_and_the_next_is_read(tmp_path):
    packed = zlib.compress(b"BT /F1 10 Tf " + b"(abcdefghij) Tj " * 1_000_000 + b"ET", 1)
    swelling = pdf("x").replace(b"<</Length ", b"<</Filter/FlateDecode/Length %d/X " % len(packed))
    (tmp_path / "a.pdf").write_bytes(swelling.replace(b"stream\nBT", b"stream\n" + packed + b"\nendstream endobj %"))
    (tmp_path / "b.html").write_text("<p>word</p>" * 500_000)
    (tmp_path / "c.html").write_text(FACT)
    for name, caps in {"a.pdf": {"megabytes": 200}, "b.html": {"seconds": 0.1}}.items():
        with closing(CappedProcess(**caps)) as capped:
            with pytest.raises(Unreadable, match="takes more than"):
                capped.call(_parsed, tmp_path / name)
            assert capped.call(_parsed, tmp_path / "c.html") == [Paragraph(FACT)]
