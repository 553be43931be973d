"""hmmc beside hmmlearn and dynamax on dense models: float64, one core, answers compared first.

Times are nanoseconds per step of data, and for EM per iteration too. A ratio is the faster
peer's time over hmmc's.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from problems import EM_STEPS, GRID, OPERATIONS, SHORT_GRID, Problem, Shape, Task, require_agreement
from timing import best_time, figure, pin_to_one_core, table, table_row, timed

import hmmc
from hmmc._native import host

PEERS = ("hmmlearn", "dynamax")


@dataclass
class Cell:
    shape: Shape
    operation: str
    peers: dict[str, float]  # nanoseconds by library
    ours: dict[str, float]  # nanoseconds by instruction set

    def ratio(self, isa: str) -> float:
        return min(self.peers.values()) / self.ours[isa]


def hmmc_task(problem: Problem, operation: str) -> Task:
    family = hmmc.Categorical if problem.shape.family == "symbols" else hmmc.Gaussian
    names = {"symbols": ["probs"], "diag": ["means", "variances"], "full": ["means", "covariances"]}
    parts = dict(zip(names[problem.shape.family], problem.emissions, strict=True))
    model = hmmc.HMM(problem.start, problem.transitions, family(**parts))
    x, lengths = problem.x, problem.lengths if len(problem.lengths) > 1 else None

    def fit() -> Any:
        steps = {"max_iter": EM_STEPS, "tol": 0, "accelerate": False}
        return hmmc.fit(x, model, lengths=lengths, threads=1, **steps).model

    def parameters(fitted: Any) -> list[Any]:
        return [fitted.transitions, *(getattr(fitted.emissions, name) for name in parts)]

    return {
        "likelihood": Task(lambda: model.log_likelihood(x, lengths=lengths, threads=1)),
        "viterbi": Task(lambda: model.viterbi(x, lengths=lengths, threads=1).states),
        "posterior": Task(lambda: model.posterior(x, lengths=lengths, threads=1)),
        "em": Task(fit, parameters),
    }[operation]


def cell_name(shape: Shape, operation: str) -> str:
    return f"{shape.name} {operation}"


def nanoseconds(seconds: float, problem: Problem, operation: str) -> float:
    return 1e9 * seconds / problem.n_steps / (EM_STEPS if operation == "em" else 1)


def measure_peers(problem: Problem, operation: str) -> dict[str, Any]:
    """The peers' times, and the fingerprint of the answer that they agree on."""
    from peers import peer_tasks  # Slow to import, and not needed with saved times.

    tasks = peer_tasks(problem, operation)
    cell = cell_name(problem.shape, operation)
    answers, seconds = {}, {}
    for name, task in tasks.items():
        result, seconds[name] = timed(task.call)
        answers[name] = problem.fingerprint(operation, task.answer(result))
        require_agreement(cell, name, answers[name], answers["hmmlearn"])
    for name in sorted(seconds, key=seconds.__getitem__):
        # A slow call of a peer that is far behind the other decides nothing, so it runs once.
        if seconds[name] < max(0.4, 2 * min(seconds.values())):
            repeats = 1 if seconds[name] > 0.4 else 2 if seconds[name] > 0.1 else 4
            seconds[name] = min(seconds[name], best_time(tasks[name].call, repeats))
    times = {}
    for peer in PEERS:
        best = min(time for name, time in seconds.items() if name.startswith(peer))
        times[peer] = nanoseconds(best, problem, operation)
    return {"nanoseconds": times, "answer": answers["hmmlearn"]}


def measure_hmmc(problem: Problem, operation: str, isa: str, expected: list[float]) -> float:
    host.use_isa(isa)
    task = hmmc_task(problem, operation)
    answer = problem.fingerprint(operation, task.answer(task.call()))
    require_agreement(cell_name(problem.shape, operation), f"hmmc ({isa})", answer, expected)
    return nanoseconds(best_time(task.call, budget=0.05), problem, operation)


def measure_peak() -> float:
    """Multiply-adds a nanosecond on this core's widest vectors."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = ["-O2", "-march=native", "-ffp-contract=fast"]
        subprocess.run([*compiler, *flags, source, "-o", program], check=True)
        return max(map(float, subprocess.check_output([program]).split())) / 1e9


def multiply_adds(shape: Shape, operation: str) -> int | None:
    """The textbook count for one step, or None where other work outweighs it."""
    n, width = shape.n_states, shape.width
    scoring = n * {"symbols": 0, "diag": 2 * width, "full": width * (width + 3) // 2}[shape.family]
    count = {
        "likelihood": n * n + scoring,
        "viterbi": scoring if scoring > 4 * n * n else 0,  # Its recursion multiplies nothing.
        "posterior": 2 * n * n + scoring,
        "em": 3 * n * n + 2 * scoring,
    }[operation]
    return count if n * n + scoring >= 1000 and count else None


def header(isas: list[str]) -> list[str]:
    ours = [title for isa in isas for title in (f"hmmc {isa}", "ratio", "of peak")]
    return ["problem", "operation", *PEERS, *ours]


def row(cell: Cell, peak: float) -> list[str]:
    texts = [cell.shape.name, cell.operation, *map(figure, cell.peers.values())]
    work = multiply_adds(cell.shape, cell.operation)
    for isa, time in cell.ours.items():
        share = f"{work / time / peak:.0%}" if work else ""
        texts += [figure(time), f"{cell.ratio(isa):.1f}", share]
    return texts


def summary(cells: list[Cell]) -> str:
    """Geometric means of the ratios, and the weakest cell, for each instruction set."""
    groups = {name: [cell for cell in cells if cell.operation == name] for name in OPERATIONS}
    groups = {name: group for name, group in groups.items() if group} | {"all": cells}
    rows = []
    for isa in cells[0].ours:
        means = [geometric_mean(cell.ratio(isa) for cell in group) for group in groups.values()]
        weakest = min(cells, key=lambda cell: cell.ratio(isa))
        where = f"{cell_name(weakest.shape, weakest.operation)}: {weakest.ratio(isa):.1f}"
        rows.append([isa, *(f"{mean:.1f}" for mean in means), where])
    return table(["geometric mean ratio", *groups, "weakest cell"], rows)


def draw_chart(cells: list[Cell], path: Path) -> None:
    from matplotlib.figure import Figure

    chart = Figure(figsize=(10, 3.4), layout="constrained")
    panels = chart.subplots(1, len(OPERATIONS), sharex=True, sharey=True)
    for panel, title in zip(panels, ["Likelihood", "Viterbi", "Posterior", "EM step"], strict=True):
        panel.set(title=title, xlabel="states", xscale="log", yscale="log")
        panel.set_xticks([2, 8, 32, 256], ["2", "8", "32", "256"])
        panel.set_yticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        panel.minorticks_off()
        panel.axhline(1, color="black", linewidth=1)
        panel.grid(axis="y", alpha=0.3)
    for panel, operation in zip(panels, OPERATIONS, strict=True):
        shown = [cell for cell in cells if cell.operation == operation]
        for isa, marker in zip(cells[0].ours, "o^s", strict=False):
            sizes = [cell.shape.n_states for cell in shown]
            panel.plot(sizes, [cell.ratio(isa) for cell in shown], marker, markersize=4, label=isa)
    panels[0].set_ylabel("times faster than the faster peer")
    chart.legend(handles=panels[0].get_legend_handles_labels()[0], loc="outside right upper")
    chart.savefig(path, dpi=130)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="REGEX", help="cells to run, such as 'N=64 .*viterbi'")
    add("--short", action="store_true", help="short sequences, in place of the main grid")
    add("--isa", nargs="+", choices=host.AVAILABLE_ISAS, default=[host.current_isa()])
    add("--peer-times", type=Path, metavar="JSON", help="for tuning: reuse these, add any missing")
    add("--peers-only", action="store_true", help="do not run hmmc")
    add("--markdown", type=Path, metavar="FILE", help="write the tables here")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios here, as .svg or .png")
    options = parser.parse_args()
    options.cells = {
        shape: [name for name in OPERATIONS if re.search(options.only, cell_name(shape, name))]
        for shape in (SHORT_GRID if options.short else GRID)
    }
    if not any(options.cells.values()):
        parser.error(f"no cell matches {options.only!r}; one is '{cell_name(GRID[0], 'em')}'")
    return options


def main() -> None:
    options = parse_options()
    isas = [] if options.peers_only else options.isa
    store = options.peer_times
    saved = json.loads(store.read_bytes()) if store and store.exists() else {}
    pin_to_one_core()
    peak = measure_peak()
    legend = (
        "Nanoseconds per step. A problem is: states, emissions, sequences x length. "
        f"The core's peak is {peak:.0f} multiply-adds a nanosecond.\n"
    )
    widths = [26, 10, *(max(7, len(title)) for title in header(isas)[2:])]
    print(legend, table_row(header(isas), widths, n_labels=2), sep="\n")

    cells = []
    for shape, operations in options.cells.items():
        if not operations:
            continue
        problem = Problem(shape)
        for operation in operations:
            name = cell_name(shape, operation)
            if name not in saved:
                saved[name] = measure_peers(problem, operation)
                if store:
                    store.write_text(json.dumps(saved, indent=1), encoding="utf-8")
            answer = saved[name]["answer"]
            ours = {isa: measure_hmmc(problem, operation, isa, answer) for isa in isas}
            cells.append(Cell(shape, operation, saved[name]["nanoseconds"], ours))
            print(table_row(row(cells[-1], peak), widths, n_labels=2), flush=True)
    if not isas:
        return

    print(f"\n{summary(cells)}")
    if options.markdown:
        details = table(header(isas), (row(cell, peak) for cell in cells), n_labels=2)
        options.markdown.write_text(f"{summary(cells)}\n\n{legend}\n{details}\n", encoding="utf-8")
    if options.chart:
        draw_chart(cells, options.chart)


if __name__ == "__main__":
    main()
