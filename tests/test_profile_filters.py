"""Each vector kernel of the search beside a plain twin."""

import math

import numpy as np
import pytest
from profile_oracle import (
    DD,
    DM,
    II,
    IM,
    MD,
    MI,
    MM,
    local_entries,
    log,
    null,
    oracle,
    random_profile,
)
from profile_proteins import distant_members, family, member, random_protein

from hmmc.profile import search
from hmmc.profile.alphabets import AMINO
from hmmc.profile.sequences import encode

# Around each vector width, and where the first filter changes its layout or its bands.
SIZES = [1, 2, 14, 15, 30, 31, 33, 62, 63, 126, 191, 254, 400, 511, 700, 1100]
FLANKS = -3 / math.log(2)


def bits_by_residue(profile, sequence):
    return AMINO.match_scores(profile.match)[list(encode([sequence], AMINO).symbols)]


def plain_ungapped(profile, sequence):
    """In thirds of a bit, with no upper limit."""
    scores = np.floor(np.maximum(3 * bits_by_residue(profile, sequence), -128) + 0.5)
    n = profile.length
    leave = round(3 * math.log2(1 + len(sequence) / 3))
    price = round(3 * math.log2(n * (n + 1) / 2)) + 3 + leave
    cells, best = np.zeros(n), 0
    for row in scores:
        cells = np.maximum(np.append(0, cells[:-1]), max(best - price, 0)) + row
        best = max(best, cells.max())
    return (best - price - leave) / 3 + FLANKS - null(len(sequence)) / math.log(2), best - price


def plain_gapped(profile, sequence):
    """Viterbi in floating point, where a flank's residues are free."""
    t, entries = log(profile.transitions[1:]) / math.log(2), local_entries(profile) / math.log(2)
    chain = np.append(0, np.cumsum(np.maximum(t[:-1, DD], -1e4)))
    leave, after = math.log2(3 / (len(sequence) + 3)), -np.inf
    match = insert = delete = np.full(profile.length, -np.inf)
    for row in bits_by_residue(profile, sequence):
        onward = np.max([match + t[:, MM], insert + t[:, IM], delete + t[:, DM]], axis=0)
        insert = np.maximum(match + t[:, MI], insert + t[:, II])
        match = np.maximum(np.append(-np.inf, onward[:-1]), max(after, 0) + leave + entries) + row
        delete = np.maximum.accumulate(np.append(-np.inf, (match + t[:, MD])[:-1]) - chain) + chain
        after = max(after, match.max() - 1)
    return after + leave + FLANKS - null(len(sequence)) / math.log(2), after


def scores_of(profile, sequences, method):
    return profile._kernels.filter_scores(encode(sequences, AMINO), method)


@pytest.mark.parametrize("n_nodes", SIZES)
def test_each_filter_scores_as_its_twin(each_isa, n_nodes):
    rng = np.random.default_rng(n_nodes)
    profile = family(rng, n_nodes)
    word = profile.consensus
    pieces = [word[at : at + size] for size in (9, 12, 15) for at in rng.integers(n_nodes, size=2)]
    sequences = [random_protein(rng, length) for length in (1, 3, 70, 200)]
    sequences += [
        word[-12:] + word[:12],
        "X*B".join(pieces),
        pieces[0] + "W" + pieces[2],
        word[:200],
    ]
    sequences += [word[:14] + word[-14:], member(rng, profile, 0.3)[-150:] + "A"]
    ungapped, gains = np.transpose([plain_ungapped(profile, x) for x in sequences])
    gapped, afters = np.transpose([plain_gapped(profile, x) for x in sequences])
    for _ in each_isa():
        found = scores_of(profile, sequences, "ungapped")
        assert found == pytest.approx(np.where(gains < 40, ungapped, np.inf), abs=1e-9)
        found = scores_of(profile, sequences, "gapped")
        assert found == pytest.approx(np.where(afters < 40, gapped, np.inf), abs=0.06)
        found = scores_of(profile, sequences, "single")
        assert found == pytest.approx(profile.score(sequences), abs=1e-3)


def test_saturation_never_drops_a_hit(isa):
    """Scores from just inside each filter's range to tens of thousands of bits."""
    rng = np.random.default_rng(0)
    profile = family(rng, 300)
    word = profile.consensus
    sequences = [word[:length] for length in range(30, 301, 3)] + [word * 100, word + "*" * 50]
    hits = search(profile, sequences)
    assert sorted(hit.name for hit in hits) == list(range(len(sequences)))
    assert hits[0].score > 20_000
    assert len(hits[0].domains) == 100


def test_a_domain_scores_as_its_envelope_does_in_log_space(each_isa):
    rng = np.random.default_rng(1)
    profile = family(rng, 37)
    sequence = random_protein(rng, 20) + member(rng, profile, 0) + random_protein(rng, 20)
    expected = oracle(profile, sequence, "local", True)
    for _ in each_isa():
        [hit] = search(profile, [sequence])
        [domain] = hit.domains
        assert hit.score + hit.bias == pytest.approx(expected, abs=1e-3)
        inside = sequence[domain.envelope_start : domain.envelope_stop]
        n, whole = len(inside), len(sequence)
        # One hit's paths, with each flank's price for the envelope's length, then the sequence's.
        alone = oracle(profile, inside, "local", False) + null(n) / math.log(2)
        alone += 2 * math.log2((n + 2) / (whole + 2)) + (whole - n) * math.log2(whole / (whole + 3))
        assert domain.score + domain.bias == pytest.approx(
            alone - null(whole) / math.log(2), abs=0.3
        )


def test_instruction_sets_find_the_same_domains(each_isa):
    rng = np.random.default_rng(2)
    profile = family(rng, 90)
    sequences = distant_members(rng, profile, 40)
    first, *others = [search(profile, sequences).to_frame(domains=True) for _ in each_isa()] * 2
    for other in others:
        assert other["name"].tolist() == first["name"].tolist()
        assert other["score"].tolist() == pytest.approx(first["score"].tolist(), abs=0.1)


@pytest.mark.parametrize(("sharpness", "zeros"), [(1, 0), (3, 0.3), (40, 0), (300, 0.2)])
def test_any_profile_gives_sound_hits(isa, sharpness, zeros):
    rng, n_hits = np.random.default_rng(sharpness), 0
    for n_nodes in (1, 2, 5, 17, 40, 90):
        profile = random_profile(rng, n_nodes, 20, sharpness, zeros)
        word = profile.consensus
        sequences = [word, word * 5, word[::2] * 3, "*X" + word + "*", random_protein(rng, 99)]
        for hit in search(profile, sequences):
            n_hits += 1
            assert np.isfinite(hit.score) and hit.bias >= 0
            for d in hit.domains:
                assert 0 <= d.envelope_start <= d.start < d.stop <= d.envelope_stop <= hit.length
                assert 0 <= d.profile_start < d.profile_stop <= n_nodes
                assert np.isfinite(d.score) and 0 < d.accuracy < 1.001
                letters = d.alignment.aligned.replace("-", "").upper()
                assert letters == sequences[hit.name][d.start : d.stop].upper()
    assert n_hits >= 3
