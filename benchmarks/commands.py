"""Every command as a user runs it, on a small input and a large one, with a warm cache.

    python benchmarks/commands.py [COMMAND...]

The times are the processor's, so that they include no waiting. `review.py` has the review page.
"""

import os
import shlex
import subprocess
import sys
import tempfile

from peers import DATA

VAL, TRAIN = "VisDrone2019-DET-val", "VisDrone2019-DET-train"
CALLS = [
    "--help",
    "models",
    "demo --out OUT",
    "detect survey/DJI_0031.JPG --find car --out OUT",
    "detect survey --find car --out OUT --draw",
    "detect orthophotos --find car --out OUT",
    "detect video --find car --out OUT",
    f"detect {TRAIN}/images --find car,person --out OUT",
    f"evaluate {VAL} --model starter",
    "export starter --out OUT",
    "train drone --data coco-mini --steps 1 --out OUT",
    "adapt nwpu-vhr10 --steps 1 --no-score --out OUT",
    f"adapt {TRAIN} --steps 1 --no-score --out OUT",
    "background survey/DJI_0031.JPG --find car --out OUT",
    "analyze datasets coco-mini --out OUT",
    f"analyze datasets {TRAIN} {VAL} --out OUT",
    "analyze cost starter --out OUT",
    f"analyze shift {VAL} --model starter --out OUT",
    "reproduce",
    "reproduce all --dry-run",
]

if __name__ == "__main__":
    for call in CALLS:
        if sys.argv[1:] and call.split()[0] not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as said:
            words = [f"{scratch}/out" if word == "OUT" else word for word in shlex.split(call)]
            command = [sys.executable, "-m", "skysift", *words]
            process = subprocess.Popen(command, cwd=DATA, stdout=said, stderr=said)
            _, status, used = os.wait4(process.pid, 0)
            if status and not said.seek(0):
                sys.exit(f"{call} failed:\n{said.read().decode()}")
        seconds, megabytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 1000
        print(
            f"| `{call.removesuffix(' --out OUT')}` | {seconds:.1f} s | {megabytes:,.0f} MB |",
            flush=True,
        )
