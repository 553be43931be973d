import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from profile_proteins import (
    BACKGROUND,
    decoys,
    distant_members,
    family,
    proteome,
    pyhmmer_hits,
    random_protein,
    spelled,
)

from hmmc.profile import (
    Hits,
    Profile,
    fasta,
    progress,
    read,
    read_sequences,
    search,
    searching,
    write,
)
from hmmc.profile.__main__ import main


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The path of three profiles with cutoffs, and proteins that hold members of each."""
    rng = np.random.default_rng(0)
    profiles = [family(rng, n, f"family{n}") for n in (45, 130, 310)]
    path = tmp_path_factory.mktemp("library") / "library.hmm"
    write(path, profiles)
    path.write_text(path.read_text().replace("NSEQ", "GA 50 20\nTC 60 60\nNC 30 1\nNSEQ"))
    proteins = proteome(rng, 200)
    for profile in profiles:
        proteins += distant_members(rng, profile, 40) + decoys(rng, profile, 60)
    return path, {f"p{number}": text for number, text in enumerate(proteins)}


@pytest.fixture(scope="module")
def hits(library):
    return search(*library)


def as_fasta(sequences, width=60):
    lines = []
    for name, text in sequences.items():
        lines += [f">{name}", *(text[at : at + width] for at in range(0, len(text), width))]
    return "\n".join(lines) + "\n"


def assert_as_pyhmmer(path, sequences, at_least):
    pytest.importorskip("pyhmmer")
    theirs = pyhmmer_hits(path, sequences)
    ours = {(hit.profile, hit.name): hit for hit in search(path, sequences)}
    sure = [key for key, hit in theirs.items() if hit.evalue < 0.01]
    assert len(sure) >= at_least
    assert set(sure) <= set(ours)
    assert {key for key, hit in ours.items() if hit.e_value < 0.005} <= set(theirs)
    same_ends = []
    for key in sure:
        assert ours[key].score == pytest.approx(theirs[key].score, abs=0.5)
        assert np.log(ours[key].e_value + 1e-300) == pytest.approx(
            np.log(theirs[key].evalue + 1e-300), abs=0.4
        )
        for a, b in zip(ours[key].domains, theirs[key].domains, strict=False):
            ends = (
                b.alignment.target_from,
                b.alignment.target_to,
                b.alignment.hmm_from,
                b.alignment.hmm_to,
            )
            same_ends.append((a.start + 1, a.stop, a.profile_start + 1, a.profile_stop) == ends)
    assert np.mean([len(ours[key].domains) == len(theirs[key].domains) for key in sure]) >= 0.95
    assert np.mean(same_ends) > 0.9


def test_simulated_members_and_decoys_give_pyhmmers_hits(isa, library):
    assert_as_pyhmmer(*library, at_least=60)


def test_a_file_without_a_composition_gives_pyhmmers_hits(library, tmp_path):
    path, proteins = library
    lines = [line for line in path.read_text().splitlines(True) if "COMPO" not in line]
    (tmp_path / "bare.hmm").write_text("".join(lines))
    assert_as_pyhmmer(tmp_path / "bare.hmm", proteins, at_least=60)


def test_nucleotides_give_pyhmmers_hits(tmp_path):
    rng = np.random.default_rng(1)
    word = rng.choice(list("ACGT"), 120)

    def mutant(rate, pool="ACGT"):
        return "".join(np.where(rng.random(120) < rate, rng.choice(list(pool), 120), word))

    Profile.from_alignment([mutant(0.2) for _ in range(8)]).save(tmp_path / "dna.hmm")
    sequences = {str(i): mutant(1) + mutant(i / 50, "ACGUNRY").lower() for i in range(40)}
    assert_as_pyhmmer(tmp_path / "dna.hmm", sequences, at_least=20)


def test_real_globins_give_pyhmmers_hits(data_dir):
    globins = read_sequences(data_dir / "hmmer/globins45.fa")
    assert_as_pyhmmer(data_dir / "hmmer/globins4.hmm", globins, at_least=45)


def test_sevenless_has_the_nine_published_domains(isa, data_dir):
    [hit] = search(data_dir / "hmmer/fn3.hmm", data_dir / "hmmer/7LESS_DROME.fa")
    lines = (data_dir / "hmmer/fn3_vs_7LESS_domains.txt").read_text().splitlines()[3:12]
    for d, line in zip(hit.domains, lines, strict=True):
        _, _, score, bias, conditional, alone, *rest, accuracy = line.split()
        ends = (
            d.profile_start + 1,
            d.profile_stop,
            d.start + 1,
            d.stop,
            d.envelope_start + 1,
            d.envelope_stop,
        )
        assert ends == tuple(int(field) for field in rest if field.isdigit())
        assert (d.score, d.bias) == pytest.approx((float(score), float(bias)), abs=0.1)
        assert (d.conditional_e_value, d.e_value) == pytest.approx(
            (float(conditional), float(alone)), rel=0.1
        )
        assert d.accuracy == pytest.approx(float(accuracy), abs=0.01)


def test_composition_alone_makes_no_hit():
    rng = np.random.default_rng(2)
    acidic = np.where(np.isin(range(20), [2, 3, 15]), 0.3, 0.1 / 17)
    profile = Profile.from_alignment([random_protein(rng, 60) + random_protein(rng, 60, acidic)])
    artefacts = [random_protein(rng, 300, acidic) for _ in range(30)]
    assert profile.score(artefacts).min() > 20
    assert not search(profile, artefacts, e_value=1e-3)


def test_e_values_count_the_hits_of_random_proteins():
    """Eight profiles and 200,000 proteins: about 16 pass, less what the first filters stop."""
    rng = np.random.default_rng(3)
    profiles = [family(rng, int(n)) for n in np.geomspace(30, 120, 8)]
    text = spelled(rng.choice(20, 2_000_000, p=BACKGROUND))
    shuffles = ["".join(text[first::step] for first in range(step)) for step in range(1, 11)]
    proteins = [x[at : at + 100] for x in shuffles for at in range(0, len(text), 100)]
    assert 5 <= len(search(profiles, proteins, e_value=2)) <= 30


def test_hits_come_best_first_for_each_profile(library, hits):
    order = [(int(hit.profile.removeprefix("family")), -hit.score) for hit in hits]
    assert order == sorted(order)
    assert len({hit.profile for hit in hits}) == 3
    strict = search(*library, e_value=1e-20)
    assert [hit.name for hit in strict] == [hit.name for hit in hits if hit.e_value <= 1e-20]
    assert 0 < len(strict) < len(hits)


def test_hits_do_not_depend_on_threads_batches_or_the_source(library, hits, tmp_path, monkeypatch):
    path, proteins = library
    (tmp_path / "p.fa").write_text(as_fasta(proteins))
    messy = as_fasta(proteins, 71).replace("\n", " \r\n\r\n").lower().rstrip()
    (tmp_path / "p.gz").write_bytes(gzip.compress(messy.encode("utf-8-sig")))
    monkeypatch.setattr(fasta, "CHUNK_LENGTH", 5_000)
    monkeypatch.setattr(searching, "_NODES_PER_GROUP", 100)
    for threads in (1, 2, 7):
        assert search(read(path), proteins, threads=threads) == hits
        assert search(str(path), tmp_path / "p.fa", threads=threads) == hits
    assert (
        search(path, tmp_path / "p.gz").to_frame(domains=True).equals(hits.to_frame(domains=True))
    )


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_searched_by_every_profile(library, hits, tmp_path, monkeypatch):
    monkeypatch.setattr(searching, "_NODES_PER_GROUP", 1)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[as_fasta(library[1])], daemon=True).start()
    assert search(library[0], pipe) == hits


def test_a_file_streams_in_bounded_memory(library, tmp_path, monkeypatch):
    monkeypatch.setattr(fasta, "CHUNK_LENGTH", 50_000)
    profile = next(read(library[0]))
    (tmp_path / "p.fa").write_text(as_fasta(dict(list(library[1].items())[:100])) * 200)
    search(profile, tmp_path / "p.fa", threads=1)
    tracemalloc.start()
    search(profile, tmp_path / "p.fa", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "p.fa").stat().st_size / 5


@pytest.mark.parametrize(
    ("kind", "least"), [("gathering", (50, 20)), ("trusted", (60, 60)), ("noise", (30, 1))]
)
def test_cutoffs_choose_hits_and_domains(library, hits, kind, least):
    expected = [
        (h.name, [d.start for d in h.domains if d.score >= least[1]])
        for h in hits
        if h.score >= least[0]
    ]
    assert [
        (h.name, [d.start for d in h.domains]) for h in search(*library, cutoffs=kind)
    ] == expected


def test_ways_to_pass_sequences(library):
    pd, records = pytest.importorskip("pandas"), pytest.importorskip("Bio.SeqIO")
    profile = next(read(library[0]))
    word = profile.consensus
    [expected] = search(profile, {"a": word, "b": ""})
    for sequences, name in [
        ({7: word.encode(), 8: "W"}, 7),
        (["", word.upper()], 1),
        (pd.Series(["K", word], ["x", "y"]), "y"),
        (records.parse(io.StringIO(f">q a note\n{word}\n>r\nK\n"), "fasta"), "q"),
    ]:
        [hit] = search([profile], sequences)
        assert (hit.name, hit.score, hit.e_value) == (name, expected.score, expected.e_value)
    assert hit.description == "a note"
    assert search(profile, {}) == search([], [word]) == search(profile, [""]) == Hits([])


def test_every_character_is_read_as_score_reads_it(isa, library):
    profile = next(read(library[0]))
    for code in range(256):
        text = profile.consensus * 2 + "A" * code + chr(code) + "A" * (code % 70)
        try:
            profile.score(text)
        except ValueError as error:
            with pytest.raises(ValueError) as caught:
                search(profile, [text])
            assert str(caught.value) == str(error)
        else:
            assert search(profile, [text])[0].length == len(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            ">a\nMK\n>b note\nMK\n\nW-K\n",
            "p.fa, line 6: record 'b' has '-' at position 3.*remove gaps",
        ),
        (">a\nMK\n>b\nMé1\n", "line 4: record 'b' has 'é' at position 1"),
        (">a\nMK>b\nMK\n", "line 2: record 'a' has '>' at position 2"),
        ("\n>a\nMK\n>\nMK\n", "line 4: the record has no name"),
        ("MKW\n", "line 1: expected FASTA"),
        ("", "found the end of the file"),
        (">a\nM\n>b\n" + "K" * 1_000_001, "line 3: record 'b' has 1,000,001 residues"),
        (">a\nM\n>b\n" + "K" * 9_000_000, "line 3: record 'b' has over 4,000,000 characters"),
        (gzip.compress(b">a\nMK\n")[:-5], "p.fa: Compressed file ended"),
    ],
    ids=range(9),
)
def test_a_bad_record_is_named_with_its_line(library, tmp_path, content, message):
    (tmp_path / "p.fa").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=message):
        search(library[0], tmp_path / "p.fa", threads=1)


PEPTIDE, GENE = (
    Profile.from_alignment(["MKWVLE"], name="p"),
    Profile.from_alignment(["ACGT"], name="g"),
)


@pytest.mark.parametrize(
    ("profiles", "sequences", "options", "error", "message"),
    [
        (PEPTIDE, {"a": "MK", "b": "M K"}, {}, ValueError, "sequence 'b' has ' ' at position 1"),
        (PEPTIDE, {"a": "M\ud800"}, {}, ValueError, "sequence 'a' has .* at position 1"),
        (GENE, {"a": "ACGTE"}, {}, ValueError, "'E' at position 4, which is not in the dna"),
        (PEPTIDE, {"a": None}, {}, TypeError, "sequence 'a' must be str or bytes, not NoneType"),
        (PEPTIDE, b"MKW", {}, TypeError, "sequences must be a dict"),
        (PEPTIDE, "no such file", {}, FileNotFoundError, "no such file"),
        (["a.hmm"], {}, {}, TypeError, "profiles must be a path or profiles, not str"),
        ([PEPTIDE, GENE], {}, {}, ValueError, "'p' is amino and 'g' is dna"),
        (PEPTIDE, {}, {"cutoffs": "gathering"}, ValueError, "'p' has no gathering cutoffs"),
        (PEPTIDE, {}, {"cutoffs": "GA"}, ValueError, "cutoffs must be"),
        (PEPTIDE, {}, {"cutoffs": "noise", "e_value": 1}, ValueError, "not both"),
        (PEPTIDE, {}, {"e_value": np.nan}, ValueError, "e_value must be"),
        (PEPTIDE, {}, {"threads": 0}, ValueError, "threads must be"),
    ],
)
def test_bad_arguments_are_named(profiles, sequences, options, error, message):
    with pytest.raises(error, match=message):
        search(profiles, sequences, **options)


def test_hits_as_frames_text_and_pickles(library, hits):
    pytest.importorskip("pandas")
    frame, best = hits.to_frame(), hits[0]
    assert frame["score"].tolist() == [hit.score for hit in hits]
    assert len(hits.to_frame(domains=True)) == frame["n_domains"].sum()
    assert hits[:0].to_frame().dtypes["e_value"] == frame.dtypes["e_value"] == "float64"
    assert pickle.loads(pickle.dumps(hits[:3])) == hits[:3]
    assert str(hits).splitlines()[2].split()[:2] == [best.profile, best.name]
    domain = best.domains[0]
    assert str(domain).splitlines()[2].split()[1] == str(domain.start + 1)
    assert (
        domain.alignment.aligned.replace("-", "").upper()
        == library[1][best.name][domain.start : domain.stop]
    )


def test_biopython_reads_the_tables(hits, tmp_path):
    parse = pytest.importorskip("Bio.SearchIO").parse
    hits.write(tmp_path / "hits", "tblout")
    hits.write(tmp_path / "domains", "domtblout")
    rows = [hit for query in parse(tmp_path / "hits", "hmmer3-tab") for hit in query]
    assert [(row.query_id, row.id, row.bitscore, row.domain_obs_num) for row in rows] == [
        (hit.profile, hit.name, round(hit.score, 1), len(hit.domains)) for hit in hits
    ]
    assert [row.evalue for row in rows] == pytest.approx(
        [hit.e_value for hit in hits], rel=0.05, abs=0
    )
    rows = [
        d
        for query in parse(tmp_path / "domains", "hmmsearch3-domtab")
        for hit in query
        for d in hit
    ]
    shown = [d for hit in hits for d in hit.domains if d.conditional_e_value <= 10]
    assert [(d.hit_range, d.query_range, d.env_start, d.env_end) for d in rows] == [
        ((d.start, d.stop), (d.profile_start, d.profile_stop), d.envelope_start, d.envelope_stop)
        for d in shown
    ]


@pytest.mark.parametrize(
    ("table", "layout"), [("tblout", "hmmer3-tab"), ("domtblout", "hmmsearch3-domtab")]
)
def test_odd_names_cannot_break_a_row(library, tmp_path, table, layout):
    parse = pytest.importorskip("Bio.SearchIO").parse
    word = next(read(library[0])).consensus
    names = {
        "two words": "two%20words",
        "#1": "%231",
        "a\nb\t": "a%0Ab%09",
        "": "-",
        "{0}é": "{0}é",
    }
    names |= {"a\u2028\ud800": "a%E2%80%A8%ED%A0%80", "x" * 99: "x" * 99, (1, 2): "(1,%202)"}
    search(library[0], dict.fromkeys(names, word)).write(tmp_path / "out", table)
    assert [hit.id for query in parse(tmp_path / "out", layout) for hit in query] == [
        *names.values()
    ]
    (tmp_path / "p.fa").write_text(f">a # one\x0btwo\u2028\x00 {{}}\t\n{word}\n")
    search(library[0], tmp_path / "p.fa").write(tmp_path / "out", table)
    assert [hit.description for query in parse(tmp_path / "out", layout) for hit in query] == [
        "# one two {}"
    ]


def test_the_shell_command_writes_the_same_tables(library, tmp_path):
    options = [
        "--cut_ga",
        "--cpu",
        "2",
        "--tblout",
        tmp_path / "tblout",
        "--domtblout",
        tmp_path / "domtblout",
    ]
    (tmp_path / "p.fa").write_text(as_fasta(library[1]))
    command = [
        sys.executable,
        "-m",
        "hmmc.profile",
        "search",
        *options,
        library[0],
        tmp_path / "p.fa",
    ]
    done, expected = (
        subprocess.run(command, capture_output=True, text=True),
        search(*library, cutoffs="gathering"),
    )
    assert (done.returncode, done.stderr, done.stdout) == (0, "", f"{expected}\n")
    for table in ("tblout", "domtblout"):
        expected.write(text := io.StringIO(), table)
        assert (tmp_path / table).read_text() == text.getvalue()


def test_the_shell_command_says_what_is_wrong(library, tmp_path, capsys):
    (proteins := tmp_path / "p.fa").write_text(">a\nMK1\n")
    for options, message in [
        ([], "line 2: record 'a' has '1'"),
        (["-E", "0"], "e_value must be"),
        (["--tblout", str(proteins)], "would be overwritten"),
        (["-o", str(tmp_path / "no/where")], "cannot write to"),
    ]:
        assert main(["search", *options, str(library[0]), str(proteins)]) == 1
        assert message in capsys.readouterr().err
    assert proteins.read_text() == ">a\nMK1\n"


def test_a_long_search_shows_progress_at_a_terminal(library, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    search(*library)
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    search(*library)
    assert "100%" in (shown := capsys.readouterr().err) and "500 sequences" in shown


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_search_can_be_interrupted(library, threads):
    profile = list(read(library[0]))[-1]

    def interrupt(_, frame):
        if frame.f_globals["__name__"].startswith("hmmc."):  # A finaliser would swallow it.
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 0.1)
    with pytest.raises(KeyboardInterrupt):
        search(profile, [profile.consensus * 3000] * 1000, threads=threads)
