"""How messages and models are written on the wire."""

from collections.abc import Callable

from eddl.codecs.codec import Blocks, Codec, Float16, Float32, Int8
from eddl.codecs.lowrank import LowRank
from eddl.codecs.topk import TopK
from eddl.parts import Kind

CODECS: dict[str, Callable[[Blocks], Codec]] = {
    "float16": Float16,
    "int8": Int8,
    "topk": TopK,
    "lowrank": LowRank,
}
KEEP_A_BUDGET = ("topk", "lowrank")
CODEC = Kind[Codec]("method.codec", Codec, {"none": Float32, **CODECS}, vectors=("decode",))
