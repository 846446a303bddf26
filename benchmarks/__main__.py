"""Run every timed benchmark, each in a process of its own. Keep the machine quiet meanwhile."""

import subprocess
import sys

for name in (
    "reading",
    "linear",
    "sampling",
    "smoothing",
    "calibration",
    "comparing",
    "gp",
    "gp_tables",
    "net",
    "reports",
    "everything",
):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
