"""Every comparison of detection, in turn: `python benchmarks/all.py`. Leave the machine alone."""

import subprocess
import sys
from pathlib import Path

RUNS = (
    "sahi_race.py",
    "detection.py",
    "transformers_race.py",
    "gpu.py",
    "savings.py",
    "flights.py photos",
)

if __name__ == "__main__":
    # A process for each, since the peers change thread counts and hold on to memory.
    for run in RUNS:
        script, *parts = run.split()
        subprocess.run([sys.executable, Path(__file__).with_name(script), *parts], check=True)
