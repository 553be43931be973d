"""hmmc.profile.search beside pyhmmer's default search: the hits first, then the times.

By default the families and proteins are simulated; --profiles and --sequences take real ones.
hmmc's time includes encoding the strings and building the hits. pyhmmer gets its best case: the
sequences encoded, the profiles optimized, and one Pipeline for all of them.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pyhmmer
from pyhmmer import easel, plan7
from timing import best_time, figure, table

from hmmc._native import host
from hmmc.profile import read, read_sequences, search, write

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from profile_proteins import decoys, digitized, distant_members, family, proteome, pyhmmer_hits

AMINO = easel.Alphabet.amino()
SIZES = (30, 60, 125, 300, 700, 1500)
rng = np.random.default_rng(0)

type Proteins = dict[str, str]


def named(proteins: list[str], prefix: str = "") -> Proteins:
    return {f"{prefix}{number}": text for number, text in enumerate(proteins)}


def optimized_profiles(path: Path) -> list[Any]:
    with plan7.HMMFile(path) as file:
        return [hmm.to_profile(plan7.Background(AMINO)).to_optimized() for hmm in file]


def agreement(label: str, pairs: list[tuple[Any, Any]]) -> list[str]:
    """Each pair is a hit of pyhmmer's with E under 0.01, and the other search's or None."""
    both = [(a, b) for a, b in pairs if b is not None]
    gaps = np.array([abs(a.score - b.score) for a, b in both] or [0])
    same = np.mean([len(a.domains) == len(b.domains) for a, b in both] or [1])
    counts = len(pairs), len(both), (gaps <= 0.5).sum()
    return [label, *(f"{count:,}" for count in counts), f"{gaps.max():.2f}", f"{same:.1%}"]


def compare(paths: list[Path], proteins: Proteins) -> None:
    pairs: dict[str, list[tuple[Any, Any]]] = {}
    for path in paths:
        first = next(read(path))
        members = distant_members(rng, first, 150)
        mixed = [a + b for a, b in zip(decoys(rng, first, 50), members[100:], strict=True)]
        simulated = named(members[:100] + mixed + decoys(rng, first, 300))
        for label, given in ("Proteins", proteins), ("Simulated members and decoys", simulated):
            sure = {key: hit for key, hit in pyhmmer_hits(path, given).items() if hit.evalue < 0.01}
            others = {label: {(hit.profile, hit.name): hit for hit in search(path, given)}}
            if given is simulated:
                others["The same, pyhmmer with another seed"] = pyhmmer_hits(path, given, seed=7)
            for name, found in others.items():
                pairs.setdefault(name, []).extend(
                    (hit, found.get(key)) for key, hit in sure.items()
                )
    header = ["Among", "Hits", "Found", "Within 0.5 bits", "Largest gap", "Same number of domains"]
    print("", table(header, (agreement(*item) for item in pairs.items())), sep="\n")


def calibration(paths: list[Path], proteins: Proteins, n_shuffles: int = 100) -> None:
    """The filters pass a P-value of 1e-5, so E-values are counted up to that."""
    profiles = [profile for path in paths for profile in read(path)]
    optimized, ours, theirs = [x for path in paths for x in optimized_profiles(path)], [], []
    letters = np.frombuffer("".join(proteins.values()).replace("*", "").encode(), np.uint8)
    lengths = [len(text.replace("*", "")) for text in proteins.values()]
    owners, stops = np.repeat(range(len(lengths)), lengths), np.cumsum(lengths).tolist()
    for _ in range(n_shuffles):
        text = letters[np.argsort(owners + rng.random(len(owners)))].tobytes().decode()
        shuffled = [text[stop - length : stop] for stop, length in zip(stops, lengths, strict=True)]
        targets = digitized(named(shuffled), AMINO)
        for profile in optimized:
            theirs += [hit.pvalue for hit in plan7.Pipeline(AMINO).search_hmm(profile, targets)]
        ours += [hit.e_value / len(shuffled) for hit in search(profiles, shuffled)]
    n_pairs = n_shuffles * len(proteins) * len(profiles)
    rows = [
        [
            f"{p:.0e}",
            figure(p * n_pairs),
            *(str(sum(x <= p for x in found)) for found in (ours, theirs)),
        ]
        for p in (1e-5, 1e-6)
    ]
    print("", table(["P-value", "Expected among shuffles", "hmmc", "pyhmmer"], rows, 0), sep="\n")


def times(path: Path, proteins: Proteins, targets: Any) -> tuple[float, float]:
    """pyhmmer's seconds and hmmc's, taken in turn so that both meet the same machine."""
    ours, theirs, pipeline = list(read(path)), optimized_profiles(path), plan7.Pipeline(AMINO)

    def peer() -> None:
        for profile in theirs:
            pipeline.clear()
            pipeline.search_hmm(profile, targets)

    rounds = [
        (best_time(peer, 1, 0), best_time(lambda: search(ours, proteins, threads=1), 2, 0))
        for _ in range(3)
    ]
    return min(a for a, _ in rounds), min(b for _, b in rounds)


def row(label: str, peer: float, own: float) -> list[str]:
    return [label, figure(1000 * peer), figure(1000 * own), figure(peer / own)]


def library_rows(path: Path, proteins: Proteins) -> Iterator[list[str]]:
    targets = digitized(proteins, AMINO)
    yield row("1,000 profiles, 5 proteins", *times(path, proteins, targets))

    def peer() -> None:
        with plan7.HMMFile(path) as file:
            list(pyhmmer.hmmsearch(file, targets, cpus=1))

    own = best_time(lambda: search(path, proteins, threads=1), 2)
    yield row("The same, read from their file", best_time(peer, 2), own)


def thread_gains(paths: list[Path], proteins: Proteins, folder: Path) -> None:
    many = named([*proteins.values()] * (20_000_000 // sum(map(len, proteins.values())) + 1))
    (file := folder / "many.fa").write_text("".join(f">{k}\n{x}\n" for k, x in many.items()))
    rows = []
    for path in paths:
        profiles = list(read(path))
        rows.append([f"{sum(p.length for p in profiles):,}"])
        for given in many, file:
            if search(profiles, given, threads=1) != search(profiles, given, threads=2):
                raise SystemExit("two threads give other hits")
            one, two = (best_time(lambda: search(profiles, given, threads=n)) for n in (1, 2))  # noqa: B023
            rows[-1] += [figure(1000 * one), figure(one / two)]
    header = ["Nodes", "Dict, ms", "Gain of two threads", "FASTA file, ms", "Gain of two threads"]
    print("", table(header, rows, 0), sep="\n")


def main() -> None:
    parts = ["hits", "e-values", "speed", "library", "threads"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profiles", nargs="+", type=Path, help="HMMER3 files of protein families")
    parser.add_argument("--sequences", type=Path, help="a FASTA file of proteins")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    proteins = (
        read_sequences(options.sequences) if options.sequences else named(proteome(rng, 2000))
    )
    with tempfile.TemporaryDirectory() as name:
        folder, paths = Path(name), options.profiles or []
        for size in () if paths else SIZES:
            paths.append(folder / f"{size}.hmm")
            (profile := family(rng, size)).save(paths[-1])
            proteins |= named(distant_members(rng, profile, 3), f"member{size}.")
        n_residues = sum(map(len, proteins.values()))
        print(f"{len(proteins):,} proteins, {n_residues:,} residues, {host.current_isa()}")
        if "hits" in options.only:
            compare(paths, proteins)
        if "e-values" in options.only:
            calibration(paths, proteins)
        rows = []
        if "speed" in options.only:
            targets = digitized(proteins, AMINO)
            seconds = [times(path, proteins, targets) for path in paths]
            for path, pair in zip(paths, seconds, strict=True):
                rows.append(row(f"{sum(p.length for p in read(path)):,} nodes", *pair))
            rows.append(row("Geometric mean", *map(geometric_mean, zip(*seconds, strict=True))))
        if "library" in options.only:
            sizes = rng.lognormal(4.7, 0.6, 100).astype(int) + 20
            write(folder / "library.hmm", [family(rng, size) for size in sizes.tolist()] * 10)
            rows += library_rows(folder / "library.hmm", dict([*proteins.items()][:5]))
        if rows:
            print("", table(["Search", "pyhmmer, ms", "hmmc, ms", "Ratio"], rows), sep="\n")
        if "threads" in options.only and (os.process_cpu_count() or 1) > 1:
            thread_gains(paths, proteins, folder)


if __name__ == "__main__":
    main()
