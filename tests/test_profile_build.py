import gzip

import numpy as np
import pytest

from hmmc.profile import Profile, read, read_sequences, search
from hmmc.profile.alphabets import AMINO

ROWS = ["AC--GT", "ACTTGT", "A---GA", "-C--GT"]


def test_without_pseudocounts_probabilities_are_weighted_frequencies():
    profile = Profile.from_alignment(ROWS, weights=[4, 3, 2, 1], pseudocount=0)
    assert profile.consensus == "ACGt"
    assert profile.match == pytest.approx(np.vstack([np.eye(4)[:3], [0.2, 0, 0, 0.8]]))
    assert profile.transitions[0, :3] == pytest.approx([0.9, 0, 0.1])
    assert profile.transitions[1, [0, 1, 2, 5, 6]] == pytest.approx([7 / 9, 0, 2 / 9, 1, 0])
    assert profile.transitions[2] == pytest.approx([5 / 8, 3 / 8, 0, 0.5, 0.5, 1, 0])


def test_copies_of_a_sequence_add_no_weight():
    once = Profile.from_alignment(["MKWVLE", "FRYIAD"])
    often = Profile.from_alignment(["MKWVLE"] * 50 + ["FRYIAD"])
    assert often.match == pytest.approx(once.match)
    assert often.transitions == pytest.approx(once.transitions)


def test_pseudocounts_favour_likely_substitutes():
    profile = Profile.from_alignment(["IIII"], alphabet="amino")
    assert profile.score("IIII") > profile.score("VVVV") > profile.score("DDDD") > -np.inf


def test_the_default_profile_finds_more_distant_members_than_plain_pseudocounts(data_dir):
    rows = list(read_sequences(data_dir / "hmmer/fn3.sto").values())
    others = [row.replace("-", "") for row in rows[8:]]
    default, plain = (
        len(search(Profile.from_alignment(rows[:8], pseudocount=count), others))
        for count in (None, 10)
    )
    assert default > plain


@pytest.mark.parametrize("n_nodes", [20, 300])
def test_close_relatives_leave_room_for_distant_ones(n_nodes):
    """The information is 0.63 bits a node, or for a short profile 45 more than its search costs."""
    rng = np.random.default_rng(0)
    letters = np.tile(rng.choice(list(AMINO.residues), n_nodes), (50, 1))
    letters[np.arange(50), rng.integers(n_nodes, size=50)] = "A"
    profile = Profile.from_alignment(["".join(row) for row in letters])
    bits = (profile.match * np.log2(profile.match / AMINO.background)).sum()
    assert bits == pytest.approx({20: 45 + np.log2(210), 300: 189}[n_nodes], rel=1e-3)


def test_a_fragment_has_no_deletions_at_its_ends():
    rows = ["MKWVLEFHYC"] * 3 + ["....LEF..."]
    assert not Profile.from_alignment(rows, pseudocount=0).transitions[:, 2].any()


@pytest.mark.parametrize("n_whole", [1, 5])
def test_an_alignment_of_mostly_fragments_keeps_every_column(n_whole):
    rng = np.random.default_rng(0)
    family = "".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), 300))
    parts = [("-" * a + family[a : a + 60]).ljust(300, "-") for a in rng.integers(0, 241, 20)]
    profile = Profile.from_alignment([family] * n_whole + parts, pseudocount=0)
    assert profile.consensus == family
    assert not profile.transitions[:, 2].any()


def test_an_overhang_or_a_long_insertion_does_not_make_fragments_of_the_rest():
    rows = [f"---{row[:3]}{'-' * 30}{row[3:]}" for row in ("MKWVLE", "MRWILE", "FKYVAD")]
    assert Profile.from_alignment([*rows, f"GSGMKW{'GS' * 15}VLD"]).length == 6


@pytest.mark.parametrize(("odd", "tidy"), [("A-TC-G", "ATC--G"), ("AGTC--", "AGT--C")])
def test_an_insertion_beside_a_deletion_fills_it(odd, tidy):
    options = dict(match_columns=[0, 1, 5], weights=[1, 1], pseudocount=0)
    found, expected = (Profile.from_alignment(["AC---G", row], **options) for row in (odd, tidy))
    assert np.array_equal(found.transitions, expected.transitions)
    assert found.transitions[2, 1] == 0.5


def test_match_columns_can_be_chosen():
    by_number = Profile.from_alignment(ROWS, match_columns=[0, 2, 4])
    by_flag = Profile.from_alignment(ROWS, match_columns=[True, False] * 3)
    assert by_number.consensus.upper() == by_flag.consensus.upper() == "ATG"


@pytest.mark.parametrize(
    ("row", "alphabet"), [("acgtn-ACGTR", "dna"), ("ACGU", "rna"), ("MKVAD", "amino")]
)
def test_the_alphabet_is_inferred(row, alphabet):
    assert Profile.from_alignment([row]).alphabet == alphabet


def test_any_alignment_gives_a_profile_that_can_produce_its_sequences():
    rng = np.random.default_rng(0)
    for _ in range(200):
        letters = rng.choice(list("ACGN----"), (rng.integers(1, 6), rng.integers(1, 9)))
        letters[:, 0] = "A"
        rows = ["".join(np.roll(row, 2)) for row in letters]
        profile = Profile.from_alignment(rows)
        assert np.isfinite(profile.score([r.replace("-", "") for r in rows], mode="global")).all()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "no sequences"),
        (["", ""], {}, "no residues"),
        (["AC", "ACG"], {}, "sequence 1 has 3 columns"),
        (["MK", "M?"], {}, r"sequence 1 has '\?' at position 1"),
        (["A-C--", "-C-G-", "----T"], {"match_columns": [False] * 5}, "no column"),
        (ROWS, {"weights": [1, 2]}, "weights must be 4 numbers"),
        (ROWS, {"weights": [1, -2, 1, np.nan]}, "weights must be from 0"),
        (ROWS, {"pseudocount": -1}, "pseudocount"),
        (ROWS, {"match_columns": [6]}, "from 0 to 5"),
        (ROWS, {"alphabet": "dice"}, "alphabet must be"),
        (ROWS, {"name": "two words"}, "one word"),
    ],
)
def test_bad_alignments_are_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        Profile.from_alignment(rows, **options)


def test_files_give_the_same_profile_as_lists(tmp_path):
    fasta = "".join(
        f">s{i} note\r\n{row[:3].lower()}\r\n{row[3:]}\r\n" for i, row in enumerate(ROWS)
    )
    stockholm = "".join(f"s{i} {row.replace('-', '.')}\n" for i, row in enumerate(ROWS))
    (tmp_path / "my family.fa").write_bytes(("\n" + fasta).encode("utf-8-sig"))
    (tmp_path / "my family.sto.gz").write_bytes(
        gzip.compress(f"# STOCKHOLM 1.0\n{stockholm}//\n".encode())
    )
    expected = Profile.from_alignment(ROWS)
    for path in tmp_path.iterdir():
        profile = Profile.from_alignment(path)
        assert profile.name == "my_family"
        assert np.array_equal(profile.match, expected.match)
        assert [row.upper() for row in read_sequences(str(path)).values()] == ROWS


def test_four_globins_rank_45_others_above_their_shuffles(data_dir):
    profile = Profile.from_alignment(data_dir / "hmmer/globins4.sto")
    globins = list(read_sequences(data_dir / "hmmer/globins45.fa").values())
    rng = np.random.default_rng(0)
    shuffles = ["".join(rng.permutation(list(x))) for x in globins * 10]
    assert len(globins) == 45
    assert profile.score(globins).min() > profile.score(shuffles).max() + 50


def test_a_built_fn3_finds_the_domains_that_hmmers_does(data_dir):
    [sequence] = read_sequences(data_dir / "hmmer/7LESS_DROME.fa").values()
    ours = Profile.from_alignment(data_dir / "hmmer/fn3.sto").align(sequence)
    for domain in next(read(data_dir / "hmmer/fn3.hmm")).align(sequence):
        middle = (domain.start + domain.stop) // 2
        assert domain.score < 8 or any(d.start < middle < d.stop for d in ours)
