"""rensa's MinHash of each document's 5-word shingles, on two processes. Argument: corpus."""

import io
import re
import sys
from multiprocessing import Pool
from pathlib import Path

import orjson
import zstandard
from rensa import RMinHash

WORD = re.compile(r"[^\W_]+")


def shingles(line: bytes) -> list[str]:
    words = WORD.findall(orjson.loads(line)["text"].lower())
    return list(map(" ".join, zip(*(words[at:] for at in range(5)), strict=False)))


def sign(path: Path) -> int:
    count = 0
    with io.BufferedReader(zstandard.open(path)) as file:
        while lines := file.readlines(2**18):
            RMinHash.digest_matrix_from_token_sets(list(map(shingles, lines)), 128, 0)
            count += len(lines)
    return count


if __name__ == "__main__":
    with Pool(2) as pool:
        print(sum(pool.map(sign, sorted(Path(sys.argv[1]).rglob("*.zst")), 1)))
