"""Run every timed benchmark, or those named, each in a process of its own. Keep the machine quiet meanwhile.

With FULL=1 in the environment they add their largest cases.
One that fails does not stop the others: the failures are named at the end.
"""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import FULL

# These measure accuracy, error rates or memory, but for the peers, which the others run.
UNTIMED = ("_*", "*_accuracy.py", "*_memory.py", "error_rates*", "forecasts.py", "model_check.py", "*_peer.py")
LEFT_OUT = UNTIMED if FULL else (*UNTIMED, "net_stability.py")  # all of whose cases are large


def timed_scripts() -> list[str]:
    """With `everything` last, as it is the longest."""
    paths = (path for path in Path(__file__).parent.glob("*.py") if not any(map(path.match, LEFT_OUT)))
    names = [path.stem for path in paths if 'if __name__ == "__main__":' in path.read_text(encoding="utf-8")]
    return sorted(names, key=lambda name: (name == "everything", name))


def succeeds(name: str) -> bool:
    print(f"\n## {name}\n", flush=True)
    start, status = time.perf_counter(), subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])
    print(f"({name} {'failed after' if status else 'took'} {(time.perf_counter() - start) / 60:.1f} min)", flush=True)
    return status == 0


if __name__ == "__main__":
    failed = [name for name in sys.argv[1:] or timed_scripts() if not succeeds(name)]
    sys.exit(f"These benchmarks failed: {', '.join(failed)}" if failed else 0)
