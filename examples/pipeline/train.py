"""Fits one polynomial by gradient descent."""

import argparse
import json

from dataset import MODELS, error, features, predict, read_split

parser = argparse.ArgumentParser()
parser.add_argument("--degree", type=int, required=True)
parser.add_argument("--rate", type=float, required=True)
args = parser.parse_args()

rows = [(features(x, args.degree), y) for x, y in read_split("train")]
weights = [0.0] * (args.degree + 1)
for _ in range(60):
    misses = [(inputs, predict(weights, inputs) - y) for inputs, y in rows]
    for at in range(len(weights)):
        weights[at] -= args.rate * 2 * sum(inputs[at] * miss for inputs, miss in misses) / len(rows)

model = {**vars(args), "weights": weights, "validation_error": error(weights, read_split("validation"))}
(MODELS / f"{args.degree}-{args.rate}.json").write_text(json.dumps(model))
print(f"validation error {model['validation_error']:.3f}")
