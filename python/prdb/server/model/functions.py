"""Reads the functions of factors, through a cache for each connection."""

from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
import plpy

from prdb.inference.kernels import Longs
from prdb.inference.model import Function
from prdb.server.model.memory import Held
from prdb.server.model.names import BATCH

_CACHED_BYTES = 64 << 20
_BYTES_PER_FUNCTION = 700
_BYTES_PER_LABEL = 64
_DIGEST_BYTES = 32

_FUNCTION_IDS = """
SELECT string_agg(int8send(fid) || int8send(funcid) || int8send(arity), NULL) AS packed
FROM prdb.factor WHERE fid = ANY ($1)
"""
_DIGESTS = """
SELECT string_agg(int8send(funcid), NULL) AS ids, string_agg(digest, NULL) AS digests,
       string_agg(int8send(octet_length(entries)::bigint + octet_length(weights)), NULL) AS sizes
FROM prdb.func WHERE funcid = ANY ($1)
"""
_BODIES = "SELECT funcid, digest, sizes, labels, entries, weights FROM prdb.func WHERE funcid = ANY ($1)"


class StoredFunction(NamedTuple):
    function: Function
    # The texts of the values, position after position.
    labels: list[str]

    @property
    def size(self) -> int:
        arrays = self.function.entries.nbytes + self.function.weights.nbytes
        return arrays + _BYTES_PER_FUNCTION + _BYTES_PER_LABEL * len(self.labels)


class _Cache:
    """Keyed by content, since numbers start again when the extension is created again."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, StoredFunction] = OrderedDict()
        self._size = 0

    def get(self, digest: bytes) -> StoredFunction | None:
        if found := self._entries.get(digest):
            self._entries.move_to_end(digest)
        return found

    def put(self, digest: bytes, function: StoredFunction) -> None:
        if (size := function.size) <= _CACHED_BYTES:
            self._entries[digest] = function
            self._size += size
        while self._size > _CACHED_BYTES:
            self._size -= self._entries.popitem(last=False)[1].size


_cache = _Cache()


def function_ids(fids: Longs) -> tuple[Longs, Longs]:
    """The funcid and the arity of each factor, both 0 where it is hidden from the caller. `fids` ascend."""
    funcids, arities = np.zeros_like(fids), np.zeros_like(fids)
    for start in range(0, len(fids), BATCH):
        packed = _by_ids(_FUNCTION_IDS, fids[start : start + BATCH].tolist())[0]["packed"]
        found = np.frombuffer(packed or b"", ">i8").reshape(-1, 3)
        at = np.searchsorted(fids, found[:, 0].astype(np.int64))
        funcids[at], arities[at] = found[:, 1], found[:, 2]
    return funcids, arities


def read_functions(funcids: list[int], held: Held) -> dict[int, StoredFunction]:
    """Those of the functions that the caller may see."""
    functions: dict[int, StoredFunction] = {}
    for start in range(0, len(funcids), BATCH):
        row = _by_ids(_DIGESTS, funcids[start : start + BATCH])[0]
        ids, sizes = (np.frombuffer(row[name] or b"", ">i8") for name in ("ids", "sizes"))
        held.add(int(sizes.sum()) + _BYTES_PER_FUNCTION * len(ids))
        missing = []
        for funcid, digest in zip(
            ids.tolist(), np.frombuffer(row["digests"] or b"", f"V{_DIGEST_BYTES}").tolist(), strict=True
        ):
            if cached := _cache.get(digest):
                functions[funcid] = cached
            else:
                missing.append(funcid)
        for body in _by_ids(_BODIES, missing) if missing else ():
            entries = np.frombuffer(body["entries"], "<i4").reshape(-1, len(body["sizes"]))
            function = Function(tuple(body["sizes"]), entries, np.frombuffer(body["weights"], "<f8"))
            functions[body["funcid"]] = StoredFunction(function, body["labels"])
            _cache.put(body["digest"], functions[body["funcid"]])
    return functions


def _by_ids(query: str, ids: list[int]) -> Any:
    """Keeps no plan, which would go on scanning a table that was small when it was made."""
    return plpy.prepare(query, ["bigint[]"]).execute([ids])
