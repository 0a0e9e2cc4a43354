"""`schema`: the configuration's JSON Schema."""

import json

from monitor.cli.options import AsJson
from monitor.config.load import editor_schema


def schema(_as_json: AsJson = False) -> None:
    print(json.dumps(editor_schema(), indent=1))
