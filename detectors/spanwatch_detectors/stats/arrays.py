"""The former place of `spanwatch_detectors.arrays`."""

from spanwatch_detectors.arrays import FLOAT, Array, T, decode, encode

__all__ = ["FLOAT", "Array", "T", "decode", "encode"]
