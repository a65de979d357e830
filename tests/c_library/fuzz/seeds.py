"""Usage: seeds.py FOLDER. Writes the first inputs of load.cpp: a small file of each kind."""

import json
import sys
from pathlib import Path

import rnnfast as rf
from c_library import LAYERS

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for name, make in LAYERS.items():
    rf.save(make(), file := folder / name)
    whole = file.read_bytes()
    length = int.from_bytes(whole[:8], "little")
    table, tensors = json.loads(whole[8 : 8 + length]), whole[8 + length :]
    # A long header is a tensor. In the table, the fuzzer can change its length.
    if header := table.pop("rnnfast.header", None):
        start, end = header["data_offsets"]
        table["__metadata__"]["rnnfast"] = tensors[start:end].decode()
        tensors = tensors[:start] + tensors[end:]
        for entry in table.values():
            if entry.get("data_offsets", [0])[0] >= end:
                entry["data_offsets"] = [one - (end - start) for one in entry["data_offsets"]]
    (folder / f"{name}.split").write_bytes(
        json.dumps(table, separators=(",", ":")).encode() + b"\0" + tensors
    )
