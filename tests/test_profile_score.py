import itertools
import math
import pickle
import signal

import numpy as np
import pytest
from profile_oracle import AMINO, MODES, null, oracle, random_profile, random_sequence
from profile_proteins import family, random_protein

from hmmc.profile import Profile, read, read_sequences
from hmmc.profile.modes import Mode


def exactly(value):
    return pytest.approx(value, rel=1e-12, abs=1e-10)


@pytest.mark.parametrize(("mode", "multi_hit"), MODES)
@pytest.mark.parametrize(("sharpness", "zeros"), [(1, 0), (3, 0.3), (40, 0), (300, 0), (300, 0.2)])
def test_scores_are_those_of_log_space(isa, mode, multi_hit, sharpness, zeros):
    rng = np.random.default_rng(sharpness)
    for n_nodes in (1, 2, 3, 7, 8, 9, 17, 33):
        profile = random_profile(rng, n_nodes, sharpness=sharpness, zeros=zeros)
        sequences = [random_sequence(rng, length) for length in (0, 1, 2, 9, 40, 5)]
        expected = [oracle(profile, x, mode, multi_hit) for x in sequences]
        assert profile.score(sequences, mode=mode, multi_hit=multi_hit) == exactly(expected)


def test_global_probabilities_of_all_sequences_sum_to_one():
    moves = [[0.5, 0.2, 0.3, 0.999, 0.001, 1, 0], [0.6, 0.1, 0.3, 1, 0, 0.3, 0.7]]
    profile = Profile([[0.1, 0.2, 0.3, 0.4]] * 2, [*moves, [0.8, 0.2, 0, 1, 0, 1, 0]])
    total = 0
    for length in range(8):
        scores = profile.score(
            map("".join, itertools.product("ACGT", repeat=length)), mode="global"
        )
        total += (2**scores).sum() * math.exp(null(length)) / 4**length
    assert total == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(("mode", "multi_hit"), MODES)
def test_a_path_thousands_of_bits_behind_can_still_win(isa, mode, multi_hit):
    """A near miss comes first, and leads the true hit by more than a double can hold."""
    rng = np.random.default_rng(0)
    word = random_sequence(rng, 130, "WC")
    match = np.full((len(word), 20), 1e-200)
    match[np.arange(len(word)), [AMINO.index(letter) for letter in word]] = 1
    moves = np.tile([1, 1e-200, 1e-200, 1, 1e-30, 1, 1e-30], (len(word) + 1, 1))
    moves[-1, [2, 6]] = 0
    profile = Profile(match, moves)
    for sequence in (word[:-9] + "AAAA" + word, word[:20] + word[90:], word * 2, "A" * 9):
        expected = oracle(profile, sequence, mode, multi_hit)
        assert profile.score(sequence, mode=mode, multi_hit=multi_hit) == exactly(expected)


def test_one_hit_keeps_the_flank_that_a_long_near_miss_outweighs(isa):
    word = random_sequence(np.random.default_rng(1), 330, "WC")
    profile = Profile.from_alignment([word], pseudocount=1e-6)
    sequence = word[:300] + word
    expected = oracle(profile, sequence, "local", False)
    assert expected > 2000
    assert profile.score(sequence, multi_hit=False) == exactly(expected)


@pytest.mark.parametrize("n_nodes", [300, 600, 1300])
def test_long_profiles_delete_beyond_the_range_of_a_double(n_nodes):
    word = random_sequence(np.random.default_rng(6), n_nodes, AMINO)
    profile = Profile.from_alignment([word])
    sequence = word[:25] + word[-25:]
    for mode, multi_hit in MODES:
        expected = oracle(profile, sequence, mode, multi_hit)
        assert profile.score(sequence, mode=mode, multi_hit=multi_hit) == exactly(expected)


@pytest.mark.parametrize("n_nodes", [401, 513, 1700])
@pytest.mark.parametrize("flanks", [2, 3])
def test_long_glocal_profiles_stay_off_the_slow_path(each_isa, n_nodes, flanks):
    rng = np.random.default_rng(n_nodes)
    profile, mode = family(rng, n_nodes), Mode("glocal", flanks)
    word = profile.consensus
    sequences = [
        "W",
        random_protein(rng, 300) + "*",
        word,
        word[200:] + word,
        word[:250] + word[-20:],
    ]
    batch = profile._encode(sequences, mode)
    expected = profile._kernels._total(batch, mode, "wide", 1)
    for _ in each_isa():
        assert profile._kernels._total(batch, mode, "segmented", 1) == exactly(expected)
    for sequence in ("", "*", "AW*" + word[:9], "AW***"):
        slow = profile._kernels._total(profile._encode([sequence], mode), mode, "wide", 1)[0]
        found = profile.score(sequence, mode="glocal", multi_hit=flanks == 3)
        assert found == exactly(slow - null(len(sequence)) / math.log(2))


@pytest.mark.parametrize(("sharpness", "zeros"), [(1, 0), (5, 0), (40, 0), (3, 0.01)])
def test_any_long_profile_scores_as_on_the_slow_path(isa, sharpness, zeros):
    rng = np.random.default_rng(sharpness)
    profile = random_profile(rng, 700, sharpness=sharpness, zeros=zeros)
    sequences = [random_sequence(rng, n) for n in (1, 40, 3000)] + [profile.consensus * 2]
    for mode in Mode("glocal", 2), Mode("glocal", 3):
        slow = profile._kernels._total(profile._encode(sequences, mode), mode, "wide", 1)
        found = profile.score(sequences, mode="glocal", multi_hit=mode.flanks == 3)
        assert found == exactly(slow - [null(len(x)) / math.log(2) for x in sequences])


def test_a_local_score_too_small_for_a_double_is_exact(isa):
    profile = Profile([[1e-310, 0.5, 0.5, 0]], [[1, 0, 0, 1, 0, 1, 0]] * 2)
    sequences = ["CC", "AAA", "TT", "G"]
    expected = [oracle(profile, x, "local", True) for x in sequences]
    assert expected[1] < -1000
    assert profile.score(sequences) == exactly(expected)


def test_titin_length_and_tens_of_thousands_of_bits(isa):
    word = random_sequence(np.random.default_rng(2), 12, AMINO)
    profile = Profile.from_alignment([word], pseudocount=0.1)
    assert profile.score(word * 300) == exactly(oracle(profile, word * 300, "local", True))
    per_copy = profile.score(word * 3000) / 3000
    assert per_copy > 10
    assert per_copy == pytest.approx(profile.score(word * 300) / 300 - math.log2(10), abs=0.2)


@pytest.mark.parametrize("mode", ["local", "glocal", "global"])
def test_scores_do_not_depend_on_batch_or_threads(isa, mode):
    rng = np.random.default_rng(3)
    profile = random_profile(rng, 300)
    sequences = [random_sequence(rng, length) for length in rng.integers(0, 700, 100)]
    alone = [profile.score(x, mode=mode) for x in sequences]
    for threads in (1, 3):
        assert profile.score(sequences, mode=mode, threads=threads).tolist() == alone
    assert profile.score(sequences[::-1], mode=mode).tolist() == alone[::-1]


def pre_scores(path, sequences):
    pyhmmer = pytest.importorskip("pyhmmer")
    with pyhmmer.plan7.HMMFile(path) as file:
        hmm = file.read()
    targets = pyhmmer.easel.DigitalSequenceBlock(
        hmm.alphabet,
        [
            pyhmmer.easel.TextSequence(name=str(i), sequence=x).digitize(hmm.alphabet)
            for i, x in enumerate(sequences)
        ],
    )
    unfiltered = dict(F1=1, F2=1, F3=1, bias_filter=False, null2=False, E=1e9)
    pipeline = pyhmmer.plan7.Pipeline(hmm.alphabet, **unfiltered)
    found = {int(hit.name): hit.pre_score for hit in pipeline.search_hmm(hmm, targets)}
    return [found[i] for i in range(len(sequences))]


@pytest.mark.parametrize(("letters", "codes"), [(AMINO, "BJZOUX*"), ("ACGT", "RYMKSWHBVDNUXI*")])
def test_scores_are_pyhmmers_with_every_ambiguity_code(tmp_path, letters, codes):
    rng = np.random.default_rng(4)
    word = random_sequence(rng, 90, letters)

    def mutant(pool):
        return "".join(rng.choice(list(pool)) if rng.random() < 0.15 else x for x in word)

    profile = Profile.from_alignment([mutant(letters + "-" * 3) for _ in range(9)])
    profile.save(tmp_path / "a.hmm")
    sequences = [random_sequence(rng, 30, letters) + mutant(c).lower() + "A" for c in codes]
    sequences += [word * 40, word + "*"]
    [profile] = read(tmp_path / "a.hmm")
    expected = pre_scores(tmp_path / "a.hmm", sequences)
    assert profile.score(sequences) == pytest.approx(expected, abs=0.05)


def test_published_scores(data_dir):
    for name, target, bits in [("fn3", "7LESS_DROME", 177.23), ("globins4", "HBB_HUMAN", 222.82)]:
        [profile] = read(data_dir / f"hmmer/{name}.hmm")
        [score] = profile.score(read_sequences(data_dir / f"hmmer/{target}.fa"))
        assert score == pytest.approx(bits, abs=0.01)


def test_globins_score_as_in_pyhmmer(data_dir):
    path = data_dir / "hmmer/globins4.hmm"
    sequences = list(read_sequences(data_dir / "hmmer/globins45.fa").values())
    assert next(read(path)).score(sequences) == pytest.approx(pre_scores(path, sequences), abs=0.01)


@pytest.fixture
def peptide():
    return Profile.from_alignment(["MKWVLE", "MRWILE"])


def test_ways_to_pass_sequences(peptide):
    score = peptide.score("MKWVLE")
    assert isinstance(score, float)
    for same in ("mkwVLE", b"MKWVLE", bytearray(b"MKWVLE")):
        assert peptide.score(same) == score
    assert peptide.score("MKWVLE*", mode="global") == peptide.score("MKWVLE", mode="global")
    for many in (("MKWVLE",), iter([b"MKWVLE"]), {"NAME": "MKWVLE"}, np.array(["MKWVLE"])):
        assert peptide.score(many).tolist() == [score]
    assert peptide.score([]).shape == peptide.score([], mode="global").shape == (0,)
    assert peptide.score("") == -np.inf


def test_biopython_sequences(peptide):
    seq = pytest.importorskip("Bio.Seq").Seq("MKWVLE")
    record = pytest.importorskip("Bio.SeqRecord").SeqRecord(seq)
    assert peptide.score(seq) == peptide.score([record])[0] == peptide.score("MKWVLE")


@pytest.mark.parametrize(
    ("sequences", "options", "error", "message"),
    [
        (["MK", "", "M1K"], {}, ValueError, "sequence 2 has '1' at position 1"),
        ("MK-W", {}, ValueError, "'-' at position 2.*remove gaps"),
        ("MKß", {}, ValueError, "'ß' at position 2"),
        (b"M\xffK", {}, ValueError, "at position 1"),
        (["MK", None], {}, TypeError, "sequence 1 must be str or bytes, not NoneType"),
        (7, {}, TypeError, "not int"),
        (np.array([["M", "K"]]), {}, TypeError, "not ndarray"),
        ("MK", {"mode": "semi"}, ValueError, "mode must be"),
        ("MK", {"multi_hit": "no"}, TypeError, "multi_hit must be"),
        ("MK", {"threads": 0}, ValueError, "threads must be"),
    ],
)
def test_bad_arguments_are_named(peptide, sequences, options, error, message):
    with pytest.raises(error, match=message):
        peptide.score(sequences, **options)


def test_a_profile_is_an_immutable_value(peptide):
    score = peptide.score("MKW")
    copy = pickle.loads(pickle.dumps(peptide))
    assert copy.score("MKW") == score
    with pytest.raises(ValueError, match="read-only"):
        copy.match[0, 0] = 1
    with pytest.raises(AttributeError, match="immutable"):
        copy.name = "other"


def test_bad_parameters_are_named(peptide):
    match, moves = peptide.match.copy(), peptide.transitions.copy()
    with pytest.raises(ValueError, match=r"transitions must have shape \(7, 7\)"):
        Profile(match, moves[1:])
    with pytest.raises(ValueError, match="1 to 100,000 nodes"):
        Profile(np.full((100_001, 4), 0.25), moves)
    moves[2, 3:5] = 0.5, 0.4
    with pytest.raises(ValueError, match=r"transitions row 2: .* insert state sum to 0.9"):
        Profile(match, moves)
    match[1, 0] = np.nan
    with pytest.raises(ValueError, match="match row 1: nan is not a probability"):
        Profile(match, moves)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("call", ["score", "align"])
def test_a_long_call_can_be_interrupted(call):
    profile, sequence = random_profile(np.random.default_rng(5), 20_000), "ACGT" * 5_000_000
    profile.score("A")

    def interrupt(_, frame):
        if frame.f_globals["__name__"].startswith("hmmc."):  # A finaliser would swallow it.
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3, 0.1)
    with pytest.raises(KeyboardInterrupt):
        getattr(profile, call)(sequence)
