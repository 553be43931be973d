import gzip
import io
import random
import re

import numpy as np
import pytest
from profile_oracle import AMINO, random_profile, random_sequence

from hmmc.profile import Profile, read, write

TINY = """\
HMMER3/f [any text]
NAME  tiny
ACC   T0001.1
DESC  Two nodes
LENG  2
ALPH  DNA
RF    yes
MAP   yes
GA    10.5 9.5;
STATS LOCAL MSV       -3.1  0.7
STATS LOCAL VITERBI   -3.2  0.7
STATS LOCAL FORWARD   -0.3  0.7
HMM          A        C        G        T
            m->m     m->i     m->d     i->m     i->i     d->m     d->d
  COMPO   1.38629  1.38629  1.38629  1.38629
          1.38629  1.38629  1.38629  1.38629
          0.22314  2.30259  2.30259  0.69315  0.69315  0.00000        *
      1   0.35667  2.30259  2.30259  2.30259      4 - x - -
          1.38629  1.38629  1.38629  1.38629
          0.69315  1.38629  1.38629  0.69315  0.69315  0.69315  0.69315
      2         *  0.69315  0.69315        *      7 - . - -
          1.38629  1.38629  1.38629  1.38629
          0.10536  2.30259        *  0.69315  0.69315  0.00000        *
//
"""


@pytest.fixture
def parse(tmp_path):
    def parse(content):
        path = tmp_path / "given.hmm"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read(path))

    return parse


def test_a_file_is_read(parse):
    [tiny] = parse(TINY)
    assert (tiny.name, tiny.accession, tiny.description) == ("tiny", "T0001.1", "Two nodes")
    assert (tiny.length, tiny.alphabet, tiny.cutoffs) == (2, "dna", {"GA": (10.5, 9.5)})
    assert tiny.match == pytest.approx(np.array([[0.7, 0.1, 0.1, 0.1], [0, 0.5, 0.5, 0]]), abs=1e-5)
    assert tiny.transitions[0] == pytest.approx([0.8, 0.1, 0.1, 0.5, 0.5, 1, 0], abs=1e-5)


@pytest.mark.parametrize(
    "content",
    [
        TINY.replace("\n", "\r\n").encode("utf-8-sig"),
        TINY.replace("\n", "\r"),
        "\n# a comment\n" + TINY.replace("\n", " \n\n"),
        TINY.lower().rstrip(),
        re.sub(" +", "\t", TINY),
        re.sub(".*COMPO.*\n", "", TINY),
        TINY.replace("LENG", "BM    hmmbuild\nLENG"),
        TINY.replace("Two", "Deux é").encode("latin-1"),
        re.sub(r"- (.) - -\n", r"\1 -\n", TINY).replace("3/f", "3/b"),
        re.sub(r" -\n", r"\n", TINY).replace("3/f", "3/e"),
        gzip.compress(TINY.encode()),
    ],
    ids=range(11),
)
def test_a_file_reads_the_same_however_it_was_saved(parse, content):
    [clean], [found] = parse(TINY), parse(content)
    assert np.array_equal(found.match, clean.match)
    assert np.array_equal(found.transitions, clean.transitions)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (TINY, "", 1, "the file ends"),
        ("HMMER3/f", "HMMER2.0", 1, "hmmconvert"),
        ("tiny", "two words", 2, "NAME must be one word"),
        ("NAME  tiny\n", "", 12, "no NAME line"),
        ("LENG  2", "LENG  0", 5, "1 to 100,000 nodes"),
        ("LENG  2", "LENG  9999999999", 5, "1 to 100,000 nodes"),
        ("LENG  2", "LENG  1", 21, "expected '//' after node 1"),
        ("LENG  2", "LENG  3", 24, "expected node 3 of 3"),
        ("DNA", "dice", 6, "alphabet must be"),
        ("DNA", "amino", 15, "expected 20 numbers"),
        ("RF    yes", "RF    maybe", 7, "yes or no"),
        ("RF    yes", "LENG  2", 7, "second LENG"),
        ("10.5", "high", 9, "GA must be"),
        ("-3.2  0.7", "-3.2  -0.7", 11, "positive slope"),
        ("STATS LOCAL MSV", "#", 13, "all three STATS"),
        ("HMM   ", "#", 14, "expected a header tag"),
        ("0.35667", "nan", 18, "found 'nan'"),
        ("0.35667", "0.3.5", 18, "found '0.3.5'"),
        ("0.35667", "-0.5", 18, "1.64872 is not a probability"),
        ("0.35667", "0.51083", 18, "match emissions sum to 0.89"),
        ("0.35667", "", 18, "found 8 fields"),
        ("4 - x", "d - x", 18, "MAP field"),
        ("4 - x", "4 - xx", 18, "RF field"),
        ("0.69315  1.38629", "0.69315  *", 20, "match state sum to 0.7"),
        ("2.30259        *  0.6", "*  2.30259  0.6", 23, "no delete state follows"),
        ("//\n", "", 24, "the file ends"),
        ("//\n", "//\nstray\n", 25, "found 'stray'"),
        pytest.param("Two", "x" * 1_000_000, 4, "longer than", id="long line"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(parse, old, new, line, message):
    with pytest.raises(ValueError, match=f"given.hmm, line {line}: .*{message}"):
        parse(TINY.replace(old, new, 1))


def mutated(rng, data):
    junk = [b"*", b"-", b"1e999", b"-1e999", b"\x00", b"\xff", b"\n", b" ", b"//", b"9" * 30, b"#"]
    for _ in range(rng.randint(1, 3)):
        pieces = re.split(rng.choice([rb"(?<=\n)", rb"(\s+)", rb"(?s)(?<=.)"]), data)
        at = rng.randrange(len(pieces))
        stop = rng.choice([at, at + 1, at + 1, at + 1, len(pieces)])
        pieces[at:stop] = [
            rng.choice([b"", rng.choice(junk), rng.choice(pieces), rng.randbytes(1)])
        ]
        data = b"".join(pieces)
    return data


def test_a_damaged_file_is_refused_with_a_line_or_gives_a_sound_profile(parse, tmp_path):
    rng, n_read = random.Random(0), 0
    for _ in range(3000):
        data = mutated(
            rng, rng.choice([TINY.encode()] * 9 + [gzip.compress(TINY.encode(), mtime=0)])
        )
        try:
            profiles = parse(data)
        except ValueError as error:
            assert re.search(r"given\.hmm, line [1-9]\d*: ", str(error))
            continue
        n_read += 1
        assert not np.isnan(profiles[0].score("ACGT"))
        write(tmp_path / "again.hmm", profiles)
        assert next(read(tmp_path / "again.hmm")).match == pytest.approx(profiles[0].match, 1e-5)
    assert 100 < n_read < 1500


@pytest.mark.parametrize("name", ["many.hmm", "many.hmm.gz"])
def test_what_is_written_reads_back(parse, tmp_path, name):
    rng = np.random.default_rng(0)
    profiles = [
        *parse(TINY),
        random_profile(rng, 5, 20, zeros=0.2, name="//", description="# 50% α/β inf"),  # noqa: RUF001
        random_profile(rng, 1, sharpness=200, alphabet="rna"),
    ]
    write(tmp_path / name, profiles)
    for before, after in zip(profiles, read(tmp_path / name), strict=True):
        for part in ("name", "accession", "description", "alphabet", "cutoffs"):
            assert getattr(after, part) == getattr(before, part)
        for part in ("match", "insert", "transitions"):
            assert getattr(after, part) == pytest.approx(getattr(before, part), rel=1e-5, abs=0)


def test_text_cannot_break_out_of_its_line():
    with pytest.raises(ValueError, match="one line"):
        random_profile(np.random.default_rng(0), 2, description="a\nLENG 9")


def test_a_failed_write_leaves_the_file(parse, tmp_path):
    with pytest.raises(TypeError, match="found str"):
        write(tmp_path / "given.hmm", [*parse(TINY), "other"])
    assert (tmp_path / "given.hmm").read_text() == TINY


def read_by_pyhmmer(path):
    with pytest.importorskip("pyhmmer").plan7.HMMFile(path) as file:
        return list(file)


def statistics(hmm):
    """Location and slope of each STATS line, as pyhmmer understood them."""
    text = io.BytesIO()
    hmm.write(text)
    lines = [line for line in text.getvalue().splitlines() if line.startswith(b"STATS")]
    assert len(lines) == 3
    return [float(field) for line in lines for field in line.split()[3:]]


def test_pyhmmer_reads_what_is_written(parse, tmp_path):
    profiles = [*parse(TINY), random_profile(np.random.default_rng(0), 9, zeros=0.2)]
    write(tmp_path / "two.hmm", profiles)
    theirs = read_by_pyhmmer(tmp_path / "two.hmm")
    for ours, hmm in zip(profiles, theirs, strict=True):
        hmm.validate()
        assert (hmm.name, hmm.consensus) == (ours.name, ours.consensus)
        assert np.array(hmm.match_emissions)[1:] == pytest.approx(ours.match, abs=1e-5)
        assert np.array(hmm.transition_probabilities) == pytest.approx(ours.transitions, abs=1e-5)
    assert theirs[0].reference == "x."


def test_a_profile_without_statistics_is_calibrated_as_hmmer_would(parse, tmp_path):
    pyhmmer = pytest.importorskip("pyhmmer")
    amino, text = pyhmmer.easel.Alphabet.amino(), io.BytesIO()
    word = random_sequence(np.random.default_rng(1), 80, AMINO)
    query = pyhmmer.easel.TextSequence(name="a", sequence=word).digitize(amino)
    theirs, *_ = pyhmmer.plan7.Builder(amino).build(query, pyhmmer.plan7.Background(amino))
    theirs.write(text)
    write(tmp_path / "again.hmm", parse(re.sub(rb"STATS.*\n", b"", text.getvalue())))
    [hmm] = read_by_pyhmmer(tmp_path / "again.hmm")
    assert statistics(hmm)[::2] == pytest.approx(statistics(theirs)[::2], abs=0.5)
    assert statistics(hmm)[1::2] == pytest.approx(statistics(theirs)[1::2], abs=1e-4)
    targets = pyhmmer.easel.DigitalSequenceBlock(hmm.alphabet, [query])
    [hit] = pyhmmer.plan7.Pipeline(hmm.alphabet).search_hmm(hmm, targets)
    assert hit.evalue < 1e-20


@pytest.mark.parametrize("name", ["fn3", "globins4", "MADE1"])
def test_published_files_survive_a_round_trip(data_dir, tmp_path, name):
    path = data_dir / f"hmmer/{name}.hmm"
    write(tmp_path / "copy.hmm", read(path))
    [before], [after] = read_by_pyhmmer(path), read_by_pyhmmer(tmp_path / "copy.hmm")
    assert np.array_equal(after.match_emissions, before.match_emissions)
    assert np.array_equal(after.transition_probabilities, before.transition_probabilities)
    assert statistics(after) == statistics(before)
    assert (after.checksum, after.consensus_structure) == (
        before.checksum,
        before.consensus_structure,
    )


def header_numbers(path, tag):
    [line] = re.findall(rf"(?m)^ *{tag} (.*)", path.read_text())
    return np.array(line.split(), float)


@pytest.mark.parametrize("name", ["fn3", "globins4", "MADE1"])
def test_the_composition_line_is_hmmers(data_dir, tmp_path, name):
    path = data_dir / f"hmmer/{name}.hmm"
    write(tmp_path / "copy.hmm", read(path))
    expected = header_numbers(path, "COMPO")
    assert header_numbers(tmp_path / "copy.hmm", "COMPO") == pytest.approx(expected, abs=3e-5)


def test_the_composition_of_any_profile_is_pyhmmers(tmp_path):
    random_profile(np.random.default_rng(0), 12, 20).save(tmp_path / "a.hmm")
    [hmm] = read_by_pyhmmer(tmp_path / "a.hmm")
    written = np.array(hmm.composition)
    hmm.set_composition()
    assert written == pytest.approx(np.array(hmm.composition), abs=1e-5)


def test_the_greatest_length_is_hmmers(data_dir, parse, tmp_path):
    text = (data_dir / "hmmer/MADE1.hmm").read_text()
    write(tmp_path / "copy.hmm", parse(re.sub("MAXL.*\n", "", text)))
    assert header_numbers(tmp_path / "copy.hmm", "MAXL") == pytest.approx([426], abs=2)


@pytest.mark.parametrize("alphabet", ["dna", "rna"])
def test_a_nucleotide_profile_says_how_long_its_domains_get(tmp_path, alphabet):
    """Ten nodes and one insertion, of over n residues with chance 2^-(n + 1)."""
    moves = np.tile([1.0, 0, 0, 0.5, 0.5, 1, 0], (11, 1))
    moves[4, :2] = 0.5
    Profile(np.full((10, 4), 0.25), moves, alphabet=alphabet).save(tmp_path / "a.hmm")
    assert header_numbers(tmp_path / "a.hmm", "MAXL") == [10 + 23]
