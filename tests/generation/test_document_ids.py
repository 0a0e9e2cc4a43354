import pytest

from monitor.endpoints.paths import search
from monitor.generation.document_ids import find_mapping, formatted

DOCUMENTS = ("faq/refunds.md", "faq/ship 2.md", "terms.pdf")


@pytest.mark.parametrize(
    ("theirs", "id_format", "drop_parts"),
    [
        ("{path}", "{path}", False),
        ("/srv/data/{path}", "/srv/data/{path}", False),
        ("{name}", "{name}", False),
        ("{stem}", "{stem}", False),
        ("{name}#page=N", "{name}", True),
        ("{path}_chunk_N", "{path}", True),
        ("{stem}::N", "{stem}", True),
        ("s3://bucket/{url_path}", "s3://bucket/{url_path}", False),
        ("https://help.example.com/{path_stem}.html", "https://help.example.com/{path_stem}.html", False),
    ],
)
def test_the_rule_behind_an_endpoints_ids_is_found(theirs, id_format, drop_parts):
    ids = [formatted(document, theirs).replace("N", str(number)) for number, document in enumerate(DOCUMENTS)]
    assert find_mapping(dict.fromkeys(DOCUMENTS, ids)) == (id_format, drop_parts)
    read = search("map(&without_part(@), @)", ids) if drop_parts else ids
    assert read == [formatted(document, id_format) for document in DOCUMENTS]


def test_opaque_ids_and_a_single_coincidence_give_no_rule():
    assert find_mapping(dict.fromkeys(DOCUMENTS, ("9f3a", "our-terms-of-old"))) is None
