"""What `status` costs to start."""

import subprocess
import sys


def test_status_loads_neither_numpy_nor_the_graders():
    code = "import sys, monitor.cli.stored; print({'numpy', 'monitor.grading.evaluator'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
