"""Reads a call of a model as test/models saves it."""

import base64
from typing import Any

import numpy as np


def feeds_of(call: dict[str, Any]) -> dict[str, np.ndarray]:
    return {
        feed["name"]: np.frombuffer(base64.b64decode(feed["base64"]), feed["type"]).reshape(feed["dims"])
        for feed in call["feeds"]
    }
