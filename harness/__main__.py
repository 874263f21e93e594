"""`python path/to/harness TOOL [OPTIONS]`, which is how the scripts start a tool.

Unlike `python -m harness.TOOL`, it works from any folder, so relative paths stay the caller's.
"""

import runpy
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])  # Python put this package's own folder there.
runpy.run_module(f"harness.{sys.argv.pop(1)}", run_name="__main__")
