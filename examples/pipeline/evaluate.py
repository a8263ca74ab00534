"""Picks the model with the least validation error, and scores it on readings that no step has used."""

import json

from dataset import DATA, MODELS, error, read_split

models = [json.loads(file.read_text()) for file in MODELS.glob("*.json")]
best = min(models, key=lambda model: model["validation_error"])
best["test_error"] = error(best["weights"], read_split("test"))
(DATA / "best.json").write_text(json.dumps(best, indent=2))
print(f"best of {len(models)} models: degree {best['degree']}, rate {best['rate']}, test error {best['test_error']:.3f}")
