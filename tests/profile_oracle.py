"""Profiles for tests, and their scores by the textbook recursion in log space.

It has explicit delete and flank states, and shares no code with hmmc.profile."""

import math

import numpy as np

from hmmc.profile import Profile

MODES = [("local", True), ("local", False), ("glocal", True), ("glocal", False), ("global", False)]
MM, MI, MD, IM, II, DM, DD = range(7)
AMINO = "ACDEFGHIKLMNPQRSTVWY"


def random_profile(rng, n_nodes, n_residues=4, sharpness=1.0, zeros=0.0, **names):
    """Probabilities span about `sharpness` nats, and a share `zeros` of them is 0."""

    def distributions(n_rows, width):
        logs = rng.normal(size=(n_rows, width)) * sharpness
        logs -= logs.max(axis=1, keepdims=True)
        rows = np.exp(np.maximum(logs, -690)) * ((rng.random(logs.shape) >= zeros) | (logs == 0))
        return rows / rows.sum(axis=1, keepdims=True)

    moves = np.hstack([distributions(n_nodes + 1, width) for width in (3, 2, 2)])
    moves[-1, MM] += moves[-1, MD]
    moves[-1, MD] = 0
    moves[[0, -1], DM:] = 1, 0
    return Profile(distributions(n_nodes, n_residues), moves, **names)


def random_sequence(rng, length, letters="ACGT"):
    return "".join(rng.choice(list(letters), length))


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def null(length):
    return (length * math.log(length / (length + 1)) if length else 0) - math.log(length + 1)


def match_odds(profile, letter):
    """Natural log odds by node. The default insert emissions are the background."""
    index = (AMINO if profile.alphabet == "amino" else "ACGT").index(letter)
    return log(profile.match[:, index]) - math.log(profile.insert[0, index])


def local_entries(profile):
    p, used = profile.transitions, [1.0]
    for k in range(profile.length):
        used.append(used[-1] * (p[k, MM] + p[k, MI]) + max(1 - used[-1], 0) * p[k, DM])
    total = sum(used[k] * (profile.length - k + 1) for k in range(1, profile.length + 1))
    return log(np.array(used[1:]) / (total or 1))


def oracle(profile, sequence, mode, multi_hit, best=False):
    """Bits over all paths, or of the best one. Index k is node k, and 0 the beginning."""
    add = np.maximum if best else np.logaddexp
    t, n, length = log(profile.transitions), profile.length, len(sequence)

    def deletes(match):
        delete = np.full(n + 1, -np.inf)
        for k in range(n):
            delete[k + 1] = add(match[k] + t[k, MD], delete[k] + t[k, DD])
        return delete

    def onward(match, insert, delete):
        return add(add(match + t[:, MM], insert + t[:, IM]), delete + t[:, DM])

    nothing = np.full(n + 1, -np.inf)
    begin = np.append(0, nothing[1:])
    if mode == "global":
        match, insert = begin, nothing
        for letter in sequence:
            arriving = onward(match, insert, deletes(match))[:-1]
            insert = add(match + t[:, MI], insert + t[:, II])
            match = np.append(-np.inf, arriving + match_odds(profile, letter))
        return (onward(match, insert, deletes(match))[-1] - null(length)) / math.log(2)

    if mode == "local":
        entries = local_entries(profile)
    else:
        entries = (deletes(begin) + t[:, DM])[:-1]
        entries[0] = np.logaddexp(t[0, MM], t[0, MI])
    leave = 3 / (length + 3) if multi_hit else 2 / (length + 2)
    stay, leave = log(1 - leave), log(leave)
    to_between, to_after = (math.log(0.5),) * 2 if multi_hit else (-np.inf, 0)
    before, between, after = 0.0, -np.inf, -np.inf
    match = insert = delete = nothing
    for letter in sequence:
        arriving = add(onward(match, insert, delete)[:-1], add(before, between) + leave + entries)
        insert = add(match + t[:, MI], insert + t[:, II])
        match = np.append(-np.inf, arriving + match_odds(profile, letter))
        delete = deletes(match)
        end = add.reduce([*match, *delete]) if mode == "local" else add(match[n], delete[n])
        before += stay
        between = add(between + stay, end + to_between)
        after = add(after + stay, end + to_after)
    return (after + leave - null(length)) / math.log(2)
