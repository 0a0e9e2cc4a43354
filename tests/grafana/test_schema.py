"""The dashboards against Grafana's own TypeScript types, turned into a JSON Schema."""

import json
import subprocess

import pytest
from jsonschema import Draft7Validator

from grafana.__main__ import DASHBOARDS
from tests.support.programs import TOOLS, program

pytestmark = pytest.mark.verify

PACKAGES = ["@grafana/schema@13.2.3", "typescript@5", "ts-json-schema-generator@2.4.0"]
PANEL_TYPES = {"timeseries": "TimeSeries", "stat": "Stat", "table": "Table", "state-timeline": "StateTimeline"}
IMPORTS = "".join(
    f'import type * as {name} from "@grafana/schema/dist/esm/raw/composable/{name.lower()}/panelcfg/x/'
    f'{name}PanelCfg_types.gen";\n'
    for name in PANEL_TYPES.values()
)
TYPES = f"""import type * as g from "@grafana/schema";
{IMPORTS}export interface Schemas {{
  dashboard: g.Dashboard; panel: g.Panel; row: g.RowPanel; annotation: g.AnnotationQuery; field: g.FieldConfig;
  TimeSeriesCustom: TimeSeries.FieldConfig; TableCustom: g.TableFieldOptions;
  {" ".join(f"{name}: {name}.Options;" for name in PANEL_TYPES.values())}
}}"""
COMPILER = {"module": "esnext", "moduleResolution": "bundler", "target": "es2022", "strict": True, "skipLibCheck": True}
# Grafana's types leave these to the data source.
PROMETHEUS_KEYS = {"expr", "titleFormat", "textFormat"}


@pytest.fixture(scope="module")
def problems():
    folder = TOOLS / "grafana-schema"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "types.ts").write_text(TYPES)
    (folder / "tsconfig.json").write_text(json.dumps({"compilerOptions": COMPILER, "files": ["types.ts"]}))
    quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline"]
    subprocess.run([program("npm"), "install", "--prefix", folder, *quietly, *PACKAGES], check=True)
    options = "-f tsconfig.json -p types.ts -t Schemas --expose none --no-top-ref --no-type-check -o schema.json"
    subprocess.run([folder / "node_modules/.bin/ts-json-schema-generator", *options.split()], cwd=folder, check=True)
    schema = json.loads((folder / "schema.json").read_text())

    def check(part, value, *, partial=False):
        own = (
            schema["properties"][part] | {"definitions": schema["definitions"]} | ({"required": []} if partial else {})
        )
        return [f"{part} {error.json_path}: {error.message[:300]}" for error in Draft7Validator(own).iter_errors(value)]

    return check


def panel_problems(problems, panel):
    if panel["type"] == "row":
        return problems("row", panel)
    kind, fields = PANEL_TYPES[panel["type"]], panel["fieldConfig"]
    found = problems("panel", panel) + problems(kind, panel["options"])
    overridden = {each["id"]: each["value"] for override in fields["overrides"] for each in override["properties"]}
    for style in fields["defaults"], *({key: value} for key, value in overridden.items()):
        found += problems("field", {key: value for key, value in style.items() if "." not in key})
        custom = {key.removeprefix("custom."): value for key, value in style.items() if "." in key}
        if custom := custom | style.get("custom", {}):
            found += problems(f"{kind}Custom", custom, partial=True)
    return found


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_fits_grafanas_schema(problems, name):
    dashboard = DASHBOARDS[name]

    found = problems("dashboard", dashboard | {"panels": [], "annotations": {}})
    for annotation in dashboard.get("annotations", {}).get("list", ()):
        found += problems("annotation", {key: annotation[key] for key in annotation.keys() - PROMETHEUS_KEYS})
    for panel in dashboard["panels"]:
        found += [f"{panel['title']}: {problem}" for problem in panel_problems(problems, panel)]

    assert not found, "\n".join(found)


def test_the_check_notices_a_misspelt_option(problems):
    panel = DASHBOARDS["fleet.json"]["panels"][0]

    assert panel_problems(problems, panel | {"options": panel["options"] | {"colorMode": "colour"}})
