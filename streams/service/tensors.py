"""Snapshots and models as bytes."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy


def to_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def from_bytes(raw: bytes) -> dict[str, np.ndarray]:
    return {name: np.require(array, requirements=["A", "W"]) for name, array in safetensors.numpy.load(raw).items()}
