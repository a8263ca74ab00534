"""Makes up a day of noisy readings, drops the missing ones, scales the rest and splits them."""

import csv
import math
import random

from dataset import DATA, MODELS

random.seed(1)
hours = [random.uniform(0, 24) for _ in range(600)]
readings = [(hour, math.sin(hour / 2.5) + random.gauss(0, 0.1) if random.random() > 0.05 else None) for hour in hours]
rows = [(hour / 12 - 1, value) for hour, value in readings if value is not None]

MODELS.mkdir(parents=True, exist_ok=True)
for earlier in MODELS.glob("*.json"):
    earlier.unlink()
for name, split in {"train": rows[200:], "validation": rows[100:200], "test": rows[:100]}.items():
    with open(DATA / f"{name}.csv", "w", newline="") as file:
        csv.writer(file).writerows([("x", "y"), *split])
print(f"kept {len(rows)} of {len(readings)} readings in {DATA}")
