"""Write the dashboards as JSON."""

import json
from pathlib import Path

from grafana import fleet, monitor, target

FOLDER = Path(__file__).with_name("dashboards")
DASHBOARDS = {"fleet.json": fleet.DASHBOARD, "target.json": target.DASHBOARD, "monitor.json": monitor.DASHBOARD}

if __name__ == "__main__":
    for name, dashboard in DASHBOARDS.items():
        (FOLDER / name).write_text(json.dumps(dashboard, indent=2) + "\n", encoding="utf-8")
