"""hmmc.profile beside pyhmmer's unfiltered Forward: one core, scores compared first.

Figures are billions of cells a second, where a cell is one residue against one node. By
default the profiles and proteins are random; --profiles and --sequences take real ones.
hmmc's time includes encoding the strings. pyhmmer gets them encoded, with its profile already
optimized, and with F3=0, so it never goes on to find domains.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pyhmmer import easel, plan7
from timing import best_time, figure, pin_to_one_core, table

from hmmc._native import host
from hmmc.profile import Profile, read, read_sequences

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from profile_proteins import digitized, proteome, random_protein

ALPHABET = easel.Alphabet.amino()
UNFILTERED = {"F1": 1, "F2": 1, "bias_filter": False}
LONG = 35_000  # about the length of titin
rng = np.random.default_rng(0)


def both_profiles(profile: Profile) -> tuple[Profile, Any]:
    """The same saved profile, as each library reads it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile.hmm")
        profile.save(path)
        with plan7.HMMFile(path) as file:
            theirs = file.read().to_profile(plan7.Background(ALPHABET)).to_optimized()
        [ours] = read(path)
    return ours, theirs


def largest_difference(ours: Profile, theirs: Any, sequences: list[str]) -> float:
    pipeline = plan7.Pipeline(ALPHABET, F3=1, null2=False, E=1e9, **UNFILTERED)
    hits, scores = (
        pipeline.search_hmm(theirs, digitized(dict(enumerate(sequences)), ALPHABET)),
        ours.score(sequences),
    )
    difference = max(abs(hit.pre_score - scores[int(hit.name)]) for hit in hits)
    if not difference < 0.05:
        raise SystemExit(f"{ours.name}: the scores differ by {difference} bits")
    return difference


def speed(call: Callable[[], Any], profile: Profile, sequences: list[str]) -> float:
    return profile.length * sum(map(len, sequences)) / best_time(call, repeats=2) / 1e9


def forward_row(ours: Profile, theirs: Any, sequences: list[str]) -> Iterator[str]:
    targets = digitized(dict(enumerate(sequences)), ALPHABET)
    unfiltered = plan7.Pipeline(ALPHABET, F3=0, **UNFILTERED)
    peer = speed(lambda: unfiltered.search_hmm(theirs, targets), ours, sequences)
    own = speed(lambda: ours.score(sequences, threads=1), ours, sequences)
    yield from (str(ours.length), figure(own), figure(peer), figure(own / peer))
    yield f"{largest_difference(ours, theirs, sequences[:40]):.0e}"


def other_row(profile: Profile, sequences: list[str]) -> Iterator[str]:
    some, long = sequences[:100], "".join(sequences).replace("*", "")[:LONG]
    short = long[:300]
    yield str(profile.length)
    yield figure(speed(lambda: profile.score(short), profile, [short]))
    yield figure(speed(lambda: profile.score(long), profile, [long]))
    yield figure(speed(lambda: profile.score(some, threads=1), profile, some))
    yield figure(speed(lambda: profile.score(some, mode="glocal", threads=1), profile, some))
    yield figure(speed(lambda: profile.score(some, mode="global", threads=1), profile, some))
    yield figure(speed(lambda: profile.align(long), profile, [long]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profiles", nargs="+", type=Path, help="HMMER3 files of protein families")
    parser.add_argument("--sequences", type=Path, help="a FASTA file of proteins")
    options = parser.parse_args()
    pin_to_one_core()

    if options.profiles:
        profiles = [profile for path in options.profiles for profile in read(path)]
    else:
        profiles = [Profile.from_alignment([random_protein(rng, n)]) for n in (23, 85, 260, 1100)]
    if options.sequences:
        sequences = list(read_sequences(options.sequences).values())
    else:
        sequences = proteome(rng, 2000)

    pairs = [both_profiles(profile) for profile in profiles]
    print(
        f"{len(sequences):,} proteins, {sum(map(len, sequences)):,} residues, {host.current_isa()}"
    )
    header = ["Nodes", "hmmc", "pyhmmer", "Ratio", "Largest difference, bits"]
    print("", table(header, (list(forward_row(*pair, sequences)) for pair in pairs), 0), sep="\n")
    header = [
        "Nodes",
        "One of 300",
        f"One of {LONG:,}",
        "Local",
        "Glocal",
        "Global",
        f"Align {LONG:,}",
    ]
    print("", table(header, (list(other_row(ours, sequences)) for ours, _ in pairs), 0), sep="\n")


if __name__ == "__main__":
    main()
