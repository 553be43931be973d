"""Segment a FASTA file into AT-rich and GC-rich stretches, and print them as BED.

    python examples/gc_content.py genome.fa > segments.bed

With no file it makes up a sequence, and draws it. Needs Biopython, and matplotlib to draw.
"""

import argparse
import io
import sys

import numpy as np
from Bio import SeqIO

import hmmc

SWITCH = 1e-4  # Stretches are some ten thousand bases long.
model = hmmc.HMM(
    start=[0.5, 0.5],
    transitions=[[1 - SWITCH, SWITCH], [SWITCH, 1 - SWITCH]],
    emissions=hmmc.Categorical(
        [[0.3, 0.2, 0.2, 0.3], [0.22, 0.28, 0.28, 0.22]],
        symbols="ACGT",
        aliases=dict(zip("acgtUu", "ACGTTT", strict=True)),  # Lower case marks repeats.
        missing="NRYSWKMBDHVnryswkmbdhv",  # Gaps and uncertain bases.
    ),
    states=["AT-rich", "GC-rich"],
)


def made_up_fasta():
    bases = "".join(model.sample(60_000, seed=1)[0])
    return io.StringIO(f">made_up\n{bases[:25_000]}{'N' * 500}{bases[25_000:].lower()}\n")


def draw(name, bases, path):
    import matplotlib.pyplot as plt
    from scipy.ndimage import uniform_filter1d

    letters, window = np.frombuffer(bases.upper(), np.uint8), max(len(bases) // 100, 1)
    gc, known = (
        uniform_filter1d(np.isin(letters, list(kinds)), window, output=float)
        for kinds in (b"GC", b"ACGTU")
    )
    share = gc / np.where(known > 0.5, known, np.nan)
    ax = hmmc.plot.states(model, bases, path=path, values=share)
    ax.set(xlabel="base", ylabel=f"GC share of {window:,} bases")
    ax.set_title(name, parse_math=False)
    plt.show()


def segment(fasta, is_drawn):
    # This format allows blank lines and comments before the first record.
    records = SeqIO.parse(fasta, "fasta-pearson")
    n_bases = 0
    for record in filter(len, records):
        bases = bytes(record.seq)
        n_bases += len(bases)
        try:
            path = model.viterbi(bases)
        except ValueError as error:
            raise ValueError(f"{record.id}: {error}") from None
        for start, stop, state in np.column_stack(path.segments(skip_missing=True)):
            print(record.id, start, stop, model.states[state], sep="\t")
        if is_drawn:
            draw(record.id, bases, path)
    if not n_bases:
        raise ValueError("found no sequences: a FASTA record begins with a line like '>name'")


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("fasta", nargs="?", help="an uncompressed FASTA file")
parser.add_argument("--plot", action="store_true", help="draw each sequence too")
options = parser.parse_args()
file = options.fasta
try:
    with open(file, encoding="utf-8-sig") if file else made_up_fasta() as fasta:
        segment(fasta, options.plot or not file)
except (OSError, ValueError) as error:
    sys.exit(f"{file}: {error}")
