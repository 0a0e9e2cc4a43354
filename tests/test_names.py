import re
from collections import Counter
from pathlib import Path

import monitor


def test_no_two_classes_share_a_name():
    source = "\n".join(path.read_text() for path in Path(monitor.__file__).parent.rglob("*.py"))
    names = Counter(re.findall(r"^ *class _?(\w+)[(:]", source, re.MULTILINE))

    assert [name for name, count in names.items() if count > 1] == []
