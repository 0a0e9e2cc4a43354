import json

import pytest


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Save bytes, text, or rows as JSON Lines. A later file of the same name replaces the earlier."""
    folder = tmp_path_factory.mktemp("files")

    def save(name, content):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save
