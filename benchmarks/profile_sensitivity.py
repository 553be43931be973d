"""How many distant members the profiles of from_alignment and of hmmbuild find.

Give it Stockholm files of real protein families. Each trial builds both profiles from a few
related members. The held-out members are those under 35% identical to every one of them. Long
ones are easy, so each is searched for as up to three pieces of 70 residues, between shuffled
flanks. Both profiles go through the same search, among 10,000 shuffled decoys.
"""

import argparse
import io
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pyhmmer import easel, plan7
from timing import table

from hmmc.profile import Profile, read, read_alignments, search

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from profile_proteins import random_protein

AMINO = easel.Alphabet.amino()
SIZES = (2, 5, 20)
MAX_IDENTITY, PIECE, N_DECOYS, E_VALUE = 0.35, 70, 10_000, 0.01


def identities(rows: list[str]) -> np.ndarray:
    letters = np.array([list(row) for row in rows])
    filled = letters != "-"
    same = np.array([((letters == row) & filled).sum(axis=1) for row in letters])
    return same / np.minimum.outer(filled.sum(axis=1), filled.sum(axis=1))


def trials(rows: list[str], size: int, count: int, rng) -> Iterator[tuple[list[str], list[str]]]:
    """The training rows, and the proteins to find."""
    alike = identities(rows)
    for first in rng.permutation(len(rows))[:count] if size < len(rows) else []:
        train = rng.permutation(np.argsort(-alike[first])[: min(2 * size, len(rows) * 2 // 3)])[
            :size
        ]
        proteins = []
        for index in np.flatnonzero(alike[train].max(axis=0) < MAX_IDENTITY):
            text = rows[index].replace("-", "")
            for start in rng.permutation(range(0, max(len(text) - PIECE, 0) + 1, PIECE))[:3]:
                piece = text[start : start + PIECE]
                proteins.append(random_protein(rng, 60) + piece + random_protein(rng, 60))
        if proteins and len(train) == size:
            yield [rows[index] for index in train], proteins


def hmmbuild(rows: list[str]) -> Profile:
    texts = [easel.TextSequence(name=str(i), sequence=row) for i, row in enumerate(rows)]
    msa = easel.TextMSA(name="theirs", sequences=texts).digitize(AMINO)
    hmm, *_ = plan7.Builder(AMINO).build_msa(msa, plan7.Background(AMINO))
    hmm.write(text := io.BytesIO())
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "theirs.hmm")).write_bytes(text.getvalue())
        [profile] = read(path)
    return profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("alignments", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=8, help="for each family and size")
    options = parser.parse_args()
    families = [
        [row.upper() for row in rows.values()]
        for path in options.alignments
        for _, rows in read_alignments(path)
    ]
    rng, lines = np.random.default_rng(0), []
    residues = np.array(list("".join(row for rows in families for row in rows).replace("-", "")))
    decoys = ["".join(rng.choice(residues, 190)) for _ in range(N_DECOYS)]
    for size in SIZES:
        n_members, found = 0, np.zeros((2, 2), int)
        for rows in families:
            for train, proteins in trials(rows, size, options.trials, rng):
                n_members += len(proteins)
                for which, profile in enumerate([Profile.from_alignment(train), hmmbuild(train)]):
                    for hit in search(profile, proteins + decoys, e_value=E_VALUE):
                        found[int(hit.name >= len(proteins)), which] += 1
        lines.append([f"{number:,}" for number in (size, n_members, *found.ravel())])
    header = ["Sequences", "Held out", "Found, hmmc", "hmmbuild", "Decoys, hmmc", "hmmbuild"]
    print(f"{len(families)} families", table(header, lines, 0), sep="\n")


if __name__ == "__main__":
    main()
