"""Simulated proteins, and pyhmmer's hits among them. The benchmarks use these too."""

import numpy as np

from hmmc.profile import Profile
from hmmc.profile.alphabets import AMINO
from hmmc.profile.priors import substitutions

LETTERS = np.frombuffer(AMINO.residues.encode(), np.uint8)
BACKGROUND = AMINO.shares[-1]


def drawn(rng, rows):
    """One residue from each row of probabilities."""
    return (rng.random((len(rows), 1)) > rows.cumsum(axis=1)[:, :-1]).sum(axis=1)


def spelled(residues):
    return LETTERS[residues].tobytes().decode()


def random_protein(rng, length, frequencies=BACKGROUND):
    return spelled(rng.choice(20, int(length), p=frequencies))


def proteome(rng, count):
    """Random proteins with about the lengths of a bacterium's."""
    return [random_protein(rng, length) for length in rng.lognormal(5.5, 0.7, count) + 1]


def family(rng, n_nodes, name="family"):
    """A profile of ten relatives, whose columns change at different rates."""
    ancestor, rates = rng.choice(20, n_nodes, p=BACKGROUND), rng.beta(1.5, 0.7, n_nodes)
    rows = []
    for _ in range(10):
        changed = drawn(rng, substitutions(AMINO)[ancestor])
        row = list(spelled(np.where(rng.random(n_nodes) < rates, changed, ancestor)))
        for start in rng.integers(n_nodes, size=rng.poisson(n_nodes / 100)):
            row[start : start + 3] = "-" * len(row[start : start + 3])
        rows.append("".join(row))
    return Profile.from_alignment(rows, name=name, alphabet="amino", match_columns=range(n_nodes))


def member(rng, profile, noise):
    """Part or all of a domain, with this share of its residues random, and some gaps."""
    residues = drawn(rng, (1 - noise) * profile.match + noise * BACKGROUND)
    if rng.random() < 0.3:
        start = rng.integers(len(residues) // 2 + 1)
        residues = residues[start : start + len(residues) // 2 + 1]
    text = spelled(residues)
    for at in rng.integers(len(text), size=rng.poisson(len(text) / 60)):
        size = rng.geometric(0.3)
        inserted, deleted = (size, 0) if rng.random() < 0.5 else (0, size)
        text = text[:at] + random_protein(rng, inserted) + text[at + deleted :]
    return text


def distant_members(rng, profile, count):
    """Proteins with one to three domains, from clear to barely detectable."""
    proteins = []
    for _ in range(count):
        noise, text = rng.uniform(0, 0.6), random_protein(rng, rng.geometric(0.02))
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            text += member(rng, profile, noise) + random_protein(rng, rng.geometric(0.03))
        proteins.append(text)
    return proteins


def decoys(rng, profile, count):
    """Proteins of low complexity, some in the residues that part of the profile favours."""
    proteins = []
    for _ in range(count):
        start = rng.integers(profile.length)
        favoured = profile.match[start : start + 12].mean(axis=0) ** 2
        frequencies = (
            favoured / favoured.sum() if rng.random() < 0.5 else rng.dirichlet(3 * BACKGROUND)
        )
        plain = random_protein(rng, rng.integers(3, 15), frequencies) * rng.integers(5, 40)
        biased = (
            plain if rng.random() < 0.3 else random_protein(rng, rng.integers(50, 500), frequencies)
        )
        proteins.append(random_protein(rng, 40) + biased + random_protein(rng, 40))
    return proteins


def digitized(sequences, alphabet):
    from pyhmmer import easel

    texts = (easel.TextSequence(name=str(name), sequence=x) for name, x in sequences.items())
    return easel.DigitalSequenceBlock(alphabet, [text.digitize(alphabet) for text in texts])


def pyhmmer_hits(path, sequences, **options):
    """Its reported hits, by the names of the profile and the sequence."""
    from pyhmmer import plan7

    with plan7.HMMFile(path) as file:
        hmms = list(file)
    targets = digitized(sequences, hmms[0].alphabet)
    return {
        (hmm.name, hit.name): hit
        for hmm in hmms
        for hit in plan7.Pipeline(hmm.alphabet, **options).search_hmm(hmm, targets).reported
    }
