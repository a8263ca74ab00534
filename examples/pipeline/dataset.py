"""What the steps share: where their files are, and how a model is scored."""

import csv
import math
import os
from pathlib import Path

DATA = Path(os.environ["DATA"]).expanduser()
MODELS = DATA / "models"


def read_split(name):
    with open(DATA / f"{name}.csv", newline="") as file:
        return [(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)]


def features(x, degree):
    """Chebyshev polynomials of x, which is from -1 to 1."""
    return [math.cos(order * math.acos(x)) for order in range(degree + 1)]


def predict(weights, inputs):
    return sum(weight * value for weight, value in zip(weights, inputs))


def error(weights, rows):
    """The root of the mean squared error."""
    squares = [(predict(weights, features(x, len(weights) - 1)) - y) ** 2 for x, y in rows]
    return math.sqrt(sum(squares) / len(squares))
