"""The shell command: python -m hmmc.profile search PROFILES SEQUENCES."""

import argparse
import os
import sys

from hmmc.profile.files import write_text
from hmmc.profile.searching import CUTOFF_TAGS, search

_TABLES = {"tblout": "hit", "domtblout": "domain"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m hmmc.profile")
    about = "Find the sequences that belong to each profile's family. Options are hmmsearch's."
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("search", help=about, description=about, allow_abbrev=False)
    add = command.add_argument
    add("profiles", metavar="PROFILES", help="a HMMER3 text file, gzipped or not")
    add("sequences", metavar="SEQUENCES", help="a FASTA file, gzipped or not; - for standard input")
    choose = command.add_mutually_exclusive_group().add_argument
    choose("-E", type=float, default=10, metavar="X", help="the largest E-value of a hit (10)")
    for kind, tag in CUTOFF_TAGS.items():
        text = f"choose hits by each profile's {kind} cutoffs"
        choose(f"--cut_{tag.lower()}", dest="cutoffs", action="store_const", const=kind, help=text)
    add("-o", metavar="FILE", help="write the summary here, not to standard output")
    for table, row in _TABLES.items():
        add(f"--{table}", metavar="FILE", help=f"write hmmsearch's table with a row for each {row}")
    add("--cpu", type=int, metavar="N", help="threads (all usable cores); 0 is the same as 1")
    return parser


def _check_outputs(outputs: list[str], inputs: list[str]) -> None:
    """A search can be long, so what would fail or do harm at its end is refused before it."""
    taken = {os.path.realpath(path) for path in inputs}
    for path in outputs:
        if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
            continue  # a device or a pipe
        real = os.path.realpath(path)
        if real in taken:
            raise ValueError(f"{path} is given twice, and would be overwritten")
        if os.path.isdir(real) or not os.access(
            real if os.path.exists(real) else os.path.dirname(real), os.W_OK
        ):
            raise ValueError(f"cannot write to {path}")
        taken.add(real)


def main(arguments: list[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    options = _parser().parse_args(arguments)
    tables = {name: path for name in _TABLES if (path := getattr(options, name)) is not None}
    sequences = "/dev/stdin" if options.sequences == "-" else options.sequences
    threads = 1 if options.cpu == 0 else options.cpu
    try:
        _check_outputs(
            [*tables.values(), *filter(None, [options.o])], [options.profiles, sequences]
        )
        hits = search(
            options.profiles, sequences, e_value=options.E, cutoffs=options.cutoffs, threads=threads
        )
        for name, path in tables.items():
            hits.write(path, "tblout" if name == "tblout" else "domtblout")
        if options.o is None:
            print(hits, flush=True)
        else:
            write_text(options.o, f"{hits}\n")
    except BrokenPipeError:  # as when the reader is `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
