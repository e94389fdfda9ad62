"""The small network that gives each candidate translation the probability that it is right."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax

from bigalign.translating.evidence import Candidates, lead


@dataclass(frozen=True)
class Model:
    """A linear softmax compares a word's candidates, and a hidden layer judges each with that.

    benchmarks/train_confidence.py makes its weights.
    """

    features: list[str]
    ranking: np.ndarray
    hidden: np.ndarray  # The last row of this, and the last value of `output`, is the bias.
    output: np.ndarray

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Model:
        arrays = (np.array(fields[name], np.float32) for name in ("ranking", "hidden", "output"))
        return cls(fields["features"], *arrays)

    def confidences(self, candidates: Candidates) -> np.ndarray:
        values = np.stack([candidates.features[name] for name in self.features], axis=2)
        inputs = with_contest(values, values @ self.ranking, candidates.is_present)
        units = np.maximum(
            inputs.reshape(-1, inputs.shape[2]) @ self.hidden[:-1] + self.hidden[-1], 0
        )
        logits = (units @ self.output[:-1] + self.output[-1]).reshape(inputs.shape[:2])
        # A third language shifts confidence between a word's candidates, and adds none on average.
        shares = softmax(np.where(candidates.is_present, logits, -1e4), axis=1)
        usual = np.vecdot(shares, candidates.pivot_logits)[:, None]
        return expit(logits + candidates.pivot_logits - usual)


def with_contest(values: np.ndarray, logits: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Append to each candidate's features how it fares against the word's other candidates."""
    shares = log_softmax(np.where(is_present, logits, -1e4), axis=1).clip(-10)
    return np.dstack([values, shares, np.exp(shares), lead(logits, is_present).clip(-10, 10)])


@cache
def shipped_model() -> Model:
    return Model.from_json(json.loads(files(__package__).joinpath("weights.json").read_text()))
