import itertools
import math

import numpy as np
import pytest
from profile_oracle import (
    AMINO,
    MODES,
    local_entries,
    log,
    match_odds,
    null,
    oracle,
    random_profile,
    random_sequence,
)

import hmmc
from hmmc._native import host
from hmmc.profile import Profile, read, read_sequences

MOVES = ["MM", "MI", "MD", "IM", "II", "DM", "DD"]


def printed_score(profile, sequence, domains, mode, multi_hit):
    """The bits of the path that the domains' rows spell out."""
    t, total, length = log(profile.transitions), 0.0, len(sequence)
    for domain in domains:
        assert domain.aligned.replace("-", "").upper() == sequence[domain.start : domain.stop]
        nodes = slice(domain.profile_start, domain.profile_stop)
        assert domain.consensus.replace(".", "") == profile.consensus[nodes]
        node, last = domain.profile_start, "M"
        for column, letter in enumerate(domain.aligned):
            state = "D" if letter == "-" else "I" if letter.islower() else "M"
            if column == 0 and mode == "local":
                total += local_entries(profile)[node]
            elif column == 0 and mode == "glocal" and state == "M":
                total += np.logaddexp(t[0, 0], t[0, 1])
            else:
                total += t[node, MOVES.index(last + state)]
            total += match_odds(profile, letter)[node] if state == "M" else 0
            node, last = node + (state != "I"), state
    if mode == "global":
        total += t[node, MOVES.index(last + "M")]
    else:
        leave = 3 / (length + 3) if multi_hit else 2 / (length + 2)
        total += (length - sum(d.stop - d.start for d in domains)) * math.log(1 - leave)
        total += (len(domains) + 1) * math.log(leave) - multi_hit * len(domains) * math.log(2)
    return (total - null(length)) / math.log(2)


@pytest.mark.parametrize(("mode", "multi_hit"), MODES)
@pytest.mark.parametrize(("sharpness", "zeros"), [(0, 0), (2, 0), (3, 0.3), (300, 0.1)])
def test_the_printed_path_is_the_best_one(isa, mode, multi_hit, sharpness, zeros):
    rng = np.random.default_rng(sharpness)
    for n_nodes, length in [(1, 1), (1, 30), (2, 0), (5, 200), (8, 8), (9, 150), (30, 4), (33, 80)]:
        profile = random_profile(rng, n_nodes, sharpness=sharpness, zeros=zeros)
        sequence = random_sequence(rng, length)
        best = oracle(profile, sequence, mode, multi_hit, best=True)
        if best == -np.inf:
            with pytest.raises(hmmc.ImpossibleSequenceError, match="can produce"):
                profile.align(sequence, mode=mode, multi_hit=multi_hit)
            continue
        found = profile.align(sequence, mode=mode, multi_hit=multi_hit)
        assert found.score == pytest.approx(best, abs=1e-6)
        assert printed_score(profile, sequence, found, mode, multi_hit) == pytest.approx(best)
        assert all(a.stop <= b.start for a, b in itertools.pairwise(found))
        alone = printed_score(profile, sequence, found[:1], mode, multi_hit)
        assert found[0].score == pytest.approx(alone, abs=1e-6)


def test_ties_fall_the_same_way_on_every_instruction_set(isa):
    rng = np.random.default_rng(0)
    profile, sequence = random_profile(rng, 37, sharpness=0), random_sequence(rng, 300)
    here = [profile.align(sequence, mode=mode) for mode in ("local", "glocal", "global")]
    host.use_isa(host.AVAILABLE_ISAS[0])
    assert here == [profile.align(sequence, mode=mode) for mode in ("local", "glocal", "global")]


def test_domains_planted_in_a_long_sequence_are_found(isa):
    rng = np.random.default_rng(1)
    word = random_sequence(rng, 60, AMINO)
    pieces = [random_sequence(rng, length, AMINO) for length in (0, 20_000, 0, 35_000, 7, 0)]
    starts = np.cumsum([len(piece) + 60 for piece in pieces[:-1]]) - 60
    found = Profile.from_alignment([word]).align(word.join(pieces), mode="glocal")
    assert [(d.start, d.stop) for d in found] == [(start, start + 60) for start in starts]


def test_sums_too_large_to_be_exact_still_give_the_best_path(isa):
    moves = [[1, 1e-300, 0, 1, 1e-300, 1, 0]] * 4
    [domain] = Profile(np.eye(4)[1:], moves).align("C" + "A" * 9000 + "GT", mode="global")
    assert domain.aligned == "C" + "a" * 9000 + "GT"
    assert domain.score == pytest.approx(9000 * math.log2(1e-300) + 6 - null(9003) / math.log(2))


def test_the_printed_alignment():
    profile = Profile.from_alignment(
        ["WCHWKYCFWHMWC"] * 2 + ["WCHWKYCFYHMWC"], weights=[1] * 3, pseudocount=1
    )
    found = profile.align("aaWCHWRYggCFYMWCaa*")
    assert str(found).splitlines() == [
        f"domain 1 of 1: {found.score:.1f} bits",
        "profile   1 WCHWKY..CFWHMWC 13",
        "            WCHW Y  CF+ MWC",
        "sequence  3 WCHWRYggCFY-MWC 16",
    ]


def test_align_takes_one_sequence():
    with pytest.raises(TypeError, match="one str or bytes, not list"):
        Profile.from_alignment(["MKW"]).align(["MKW"])


def test_the_fn3_domains_of_sevenless(data_dir):
    [profile] = read(data_dir / "hmmer/fn3.hmm")
    [sequence] = read_sequences(data_dir / "hmmer/7LESS_DROME.fa").values()
    table = (data_dir / "hmmer/fn3_vs_7LESS_domains.txt").read_text().splitlines()
    significant = [line.split() for line in table if " ! " in line]
    found = profile.align(sequence)
    assert len(found) == len(significant) == 7
    for domain, row in zip(found, significant, strict=True):
        start, stop = int(row[9]) - 1, int(row[10])
        shared = min(stop, domain.stop) - max(start, domain.start)
        assert shared > 0.65 * (max(stop, domain.stop) - min(start, domain.start))
