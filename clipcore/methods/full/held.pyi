from typing import Self, final

from clipcore._checks import Array, Indices
from clipcore.methods.full.sample import Sample

FIELDS: list[str]

@final
class Held:
    def __new__(cls, sample: Sample, room: int) -> Self: ...
    def sample(self) -> Sample: ...

def hash_clusters(clusters: Indices) -> Array: ...
