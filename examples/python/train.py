"""Fits y = 3x + 2 with only the standard library, and keeps checkpoints as a long training run should."""

import argparse
import json
import os
import random
import signal
import sys
from pathlib import Path

CHECKPOINT = Path("outputs/checkpoint.json")
MODEL = Path("outputs/model.json")
STEPS_PER_CHECKPOINT = 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--crash-at", type=int, metavar="STEP", help="fail there, on the first attempt only")
parser.add_argument("--break-at", type=int, metavar="STEP", help="enter the debugger there")
args = parser.parse_args()


def save(path, value):
    """Writes and then renames, so that a kill never leaves half a file."""
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value) + "\n")
    partial.replace(path)


def request_stop(*_):
    global stopping
    stopping = True


stopping = False
signal.signal(signal.SIGTERM, request_stop)

step, weight, bias = json.loads(CHECKPOINT.read_text()) if CHECKPOINT.exists() else (0, 0.0, 0.0)
print(f"starting from step {step}")

while step < args.steps:
    if step == args.crash_at and os.environ.get("BERTH_ATTEMPT", "1") == "1":
        sys.exit(f"crashing at step {step}")
    if step == args.break_at:
        breakpoint()
    x = random.Random(step).gauss(0, 1)
    error = weight * x + bias - (3 * x + 2)
    step, weight, bias = step + 1, weight - 0.1 * error * x, bias - 0.1 * error
    if stopping or step % STEPS_PER_CHECKPOINT == 0:
        save(CHECKPOINT, [step, weight, bias])
        if stopping:
            sys.exit(128 + signal.SIGTERM)

save(MODEL, {"weight": round(weight, 3), "bias": round(bias, 3)})
CHECKPOINT.unlink(missing_ok=True)
print(f"y = {weight:.3f}x + {bias:.3f}")
