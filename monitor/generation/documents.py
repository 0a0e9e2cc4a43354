"""A folder or file of documents -> their paragraphs, one document at a time."""

import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from monitor.datasets.json_files import json_lines
from monitor.datasets.rows import BadRow, Unreadable
from monitor.datasets.values import exact_text, first_value, text
from monitor.domain.errors import InputError
from monitor.domain.text import storable
from monitor.generation.capped import CappedProcess
from monitor.generation.markup import Paragraph, html_paragraphs, markdown_paragraphs, plain_paragraphs, under_headings

MAX_TEXT_MB, MAX_PDF_MB = 20, 500
FORMATS = "Markdown, text, HTML, PDF, Word (.docx) or JSON Lines"
_JSON_LINES = (".jsonl", ".ndjson")
# A team would expect these to be read, so they are named. Images, styles and the like are passed over in silence.
_OTHER_DOCUMENTS = (".doc", ".rtf", ".odt", ".ppt", ".pptx", ".xls", ".xlsx", ".csv", ".json", ".epub", ".pages")
_HARMLESS_BYTES = 20_000  # of text or markup, which is then not worth a trip to another process
_LETTERS_ON_A_PAGE = 20  # a scan may still carry a page number or a stamp as text


class Document(NamedTuple):
    """Several may share an id, as the chunks of one document in JSON Lines do."""

    id: str
    paragraphs: list[Paragraph]


class SkippedFile(NamedTuple):
    name: str
    cause: str


def read_documents(path: Path, *, without: Collection[Path] = ()) -> Iterator[Document | SkippedFile]:
    if not path.exists():
        raise InputError(f"{path}: there is no such folder or file.")
    with closing(CappedProcess()) as capped:
        yield from _documents(path, without, capped)


def _documents(path: Path, without: Collection[Path], capped: CappedProcess) -> Iterator[Document | SkippedFile]:
    root = path if path.is_dir() else path.parent
    left_out = {each.resolve() for each in without}
    for file in _files(path) if path.is_dir() else [path]:
        if isinstance(file, OSError):
            yield SkippedFile(storable(str(file.filename)), f"cannot list it ({file.strerror})")
            continue
        name, suffix = storable(file.relative_to(root).as_posix()), file.suffix.lower()
        expected = suffix in (*_PARSERS, *_JSON_LINES, *_OTHER_DOCUMENTS) or file == path
        # Path.resolve would raise on links that lead in a circle.
        if not expected or (real := Path(os.path.realpath(file))) in left_out:
            continue
        try:
            with _faults_in_words():
                if not file.is_file():
                    raise Unreadable("it is not a regular file")
                if file != path and not real.is_relative_to(root.resolve()):  # its text could go to an LLM
                    raise Unreadable("it is a link that leads out of the folder")
                yield from _rows(file, name) if suffix in _JSON_LINES else [Document(name, _paragraphs(file, capped))]
        except Unreadable as error:
            yield SkippedFile(name, str(error))


@contextmanager
def _faults_in_words() -> Iterator[None]:
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 text") from None
    except OSError as error:
        raise Unreadable(f"cannot read it ({error.strerror or error})") from None
    except Exception as error:  # the parsers raise many kinds
        raise Unreadable(f"it is damaged, locked or not what its name says ({str(error)[:100]})") from None


def _files(folder: Path) -> Iterator[Path | OSError]:
    """Without hidden files, or the lock files that Word keeps beside an open document."""
    faults: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=faults.append):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        links = (name for name in folders if Path(parent, name).is_symlink())
        faults += (OSError(0, "it is a link to a folder", Path(parent, name)) for name in links)
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$")))
    yield from faults


def _paragraphs(file: Path, capped: CappedProcess) -> list[Paragraph]:
    if not (parser := _PARSERS.get(file.suffix.lower())):
        raise Unreadable(f"only {FORMATS} can be read")
    size, is_packed = file.stat().st_size, parser in (_pdf, _word)
    if size > (limit := MAX_PDF_MB if is_packed else MAX_TEXT_MB) * 1_000_000:
        raise Unreadable(f"it is larger than {limit} MB")
    if not (paragraphs := capped.call(_parsed, file) if is_packed or size > _HARMLESS_BYTES else _parsed(file)):
        raise Unreadable("it holds no text")
    return paragraphs


def _parsed(file: Path) -> list[Paragraph]:
    with _faults_in_words():
        return _PARSERS[file.suffix.lower()](file)


def _rows(file: Path, name: str) -> Iterator[Document | SkippedFile]:
    with file.open(encoding="utf-8-sig") as lines:
        for row in json_lines(lines):
            try:
                if isinstance(row, BadRow):
                    raise Unreadable(row.cause)
                body = text(first_value(row.values, ("text", "content", "contents", "page_content", "body")))
                if not body:
                    raise Unreadable("it has no `text`")
                own_id = exact_text(first_value(row.values, ("id", "document_id", "doc_id")))
                yield Document(own_id or name, plain_paragraphs(body, text(row.values.get("title"))))
            except Unreadable as error:
                yield SkippedFile(f"{name}, {row.place}", str(error))


def _pdf(file: Path) -> list[Paragraph]:
    import pypdfium2

    paragraphs = []
    with closing(pypdfium2.PdfDocument(file)) as pdf:
        for number, page in enumerate(pdf, 1):
            with closing(page):
                # PDFium writes these for a hyphen that only breaks a word at the end of a line.
                lines = re.sub("[\x02\ufffe]", "", page.get_textpage().get_text_bounded()).splitlines()
            if sum(map(str.isalpha, "".join(lines))) >= _LETTERS_ON_A_PAGE:
                paragraphs.append(Paragraph(_unwrapped(lines), section=f"page {number}"))
    if not paragraphs:
        raise Unreadable("it holds no text, and may be a scan. Run it through OCR first")
    return under_headings(paragraphs)


def _unwrapped(lines: list[str]) -> str:
    """A page has no paragraphs, only lines. One that stops well short of the margin ends a heading or a paragraph."""
    full = 0.7 * max(map(len, lines))
    return "".join(line + (" " if len(line) >= full else "\n") for line in lines)


def _word(file: Path) -> list[Paragraph]:
    import mammoth

    with zipfile.ZipFile(file) as archive:
        size = sum(part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".rels")))
    if size > MAX_TEXT_MB * 5_000_000:
        raise Unreadable(f"its text unpacks to more than {MAX_TEXT_MB * 5} MB")
    with file.open("rb") as opened:
        converted = mammoth.convert_to_html(opened, convert_image=lambda _: [], style_map="p.Title => h1:fresh")
    return html_paragraphs(converted.value)


def _markdown(file: Path) -> list[Paragraph]:
    return markdown_paragraphs(file.read_text(encoding="utf-8-sig"))


def _plain(file: Path) -> list[Paragraph]:
    return under_headings(plain_paragraphs(file.read_text(encoding="utf-8-sig")))


def _html(file: Path) -> list[Paragraph]:
    return html_paragraphs(file.read_bytes())


_PARSERS: dict[str, Callable[[Path], list[Paragraph]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
    ".docx": _word,
}
