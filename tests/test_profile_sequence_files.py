import gzip
import re

import numpy as np
import pytest

from hmmc.profile import Profile, fasta, read_alignments, read_sequences

HEAD = "# STOCKHOLM 1.0\n"
ROWS = {"a": "ACDEFG", "b": "AC-EYG"}
FASTA = ">a one > two\nACD\nEFG\n>b\nAC-EYG\n"
TWO = f"{HEAD}#=GF ID first\na ACDEFG\nb AC-EYG\n//\n{HEAD}#=GF ID second\nc WWK\nd WYK\n//\n"


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        path = tmp_path / "given.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return saved


@pytest.mark.parametrize(
    "content",
    [
        HEAD + "a\tACDEFG\nb\tAC.EYG\n//\n",
        HEAD + "#=GF CC\n#=GS a\n# note\na ACDEFG\n#=GR a SS ..HH..\nb AC-EYG\n#=GC RF\n//",
        HEAD + "\na ACD\nb AC-\n\na EFG\nb EYG\n//\n\n# the end\n",
        HEAD + "a ACD\nb AC-\na EFG\nb EYG\n//\n",
        ("\n" + HEAD.lower() + " a ACDEFG \nb AC-EYG\n// \n").replace("\n", "\r\n"),
        FASTA.replace("\n", "\r\n").encode("utf-8-sig"),
        FASTA.replace("\n", "\r"),
        "\n \n" + FASTA.replace("\n", " \n\n").replace(">b", "> b"),
        FASTA.rstrip(),
        FASTA.replace("one", "é").encode("latin-1"),
        gzip.compress(FASTA.encode()),
    ],
    ids=range(11),
)
def test_a_file_reads_the_same_however_it_was_saved(saved, content):
    assert read_sequences(saved(content)) == ROWS


@pytest.mark.parametrize("length", range(1, 12))
def test_records_do_not_depend_on_where_a_chunk_ends(saved, monkeypatch, length):
    monkeypatch.setattr(fasta, "CHUNK_LENGTH", length)
    assert read_sequences(saved(FASTA + ">empty\n>c\nK")) == ROWS | {"empty": "", "c": "K"}
    with pytest.raises(ValueError, match="line 8: the record has no name"):
        read_sequences(saved("\n\n" + FASTA + "> \nK\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ", line 1: expected FASTA"),
        ("\nACGT\n", ", line 2: expected FASTA"),
        (">a\nA\n>a\nC\n", ": two sequences are named 'a'"),
        (gzip.compress(FASTA.encode())[:-9], ": Compressed file ended"),
        (HEAD, ", line 1: the file ends before the '//'"),
        (HEAD + "//\n", ", line 2: the alignment above has no sequences"),
        (HEAD + "a ACDE\nb AC-E\n", ", line 3: the file ends before the '//'"),
        (HEAD + "a ACDE\na AC-E\n//\n", ", line 3: two sequences are named 'a'"),
        (HEAD + "a AC\nb AC\na AD\n//\n", ", line 5: .* a name is used twice"),
        (HEAD + "a AC\nb AC\n\nb DE\n//\n", ", line 6: .* a row is missing"),
        (HEAD + "a ACDE\nb ACE\n//\n", ", line 3: 'b' has 3 columns"),
        (HEAD + "a AC DE\n//\n", ", line 2: expected a name and its letters"),
        (TWO.replace("//\n", "", 1), ", line 5: an alignment begins before"),
        (TWO.removesuffix("//\n"), ", line 9: the file ends before"),
        (TWO.replace("c W", "a W"), ": two sequences are named 'a'; read_alignments"),
    ],
    ids=range(15),
)
def test_a_damaged_file_is_refused_with_the_place(saved, content, message):
    with pytest.raises(ValueError, match=re.escape("given.txt") + message):
        read_sequences(saved(content))


def test_several_alignments_stay_apart(saved):
    path, second = saved(TWO), {"c": "WWK", "d": "WYK"}
    assert list(read_alignments(path)) == [("first", ROWS), ("second", second)]
    assert read_sequences(path) == ROWS | second
    chosen = Profile.from_alignment(path, name="second")
    assert np.array_equal(chosen.match, Profile.from_alignment(second).match)
    for name in (None, "third"):
        with pytest.raises(ValueError, match="2 alignments, with the IDs 'first', 'second'"):
            Profile.from_alignment(path, name=name)
