"""Decode a convolutional code sent through noise: the problem that Viterbi's algorithm was for.

The encoder keeps the last 7 message bits in a register and sends two parities of them for each.
The register is the hidden state, and the pair of noisy voltages the observation.
"""

import numpy as np
from scipy import sparse

import hmmc

TAPS, WIDTH = (0o171, 0o133), 7
N_BITS = 200_000

# A new bit enters at the top of the register.
registers = np.arange(2**WIDTH)
following = np.column_stack([registers >> 1, registers >> 1 | 1 << WIDTH - 1])
shifts = sparse.coo_array((np.full(following.size, 0.5), (registers.repeat(2), following.ravel())))
pairs = np.array(
    [[(register & taps).bit_count() % 2 for taps in TAPS] for register in registers.tolist()]
)

# Registers that send the same pair share a column of scores.
VOLTAGES = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
decoder = hmmc.HMM(
    start=np.isin(registers, following[0]) / 2,
    transitions=shifts,
    emissions=hmmc.LogScores(columns=pairs @ [2, 1]),
    end=registers == 0,  # The message is followed by zeros.
)

rng = np.random.default_rng(0)
message = rng.integers(2, size=N_BITS)
padded = np.append(message, np.zeros(WIDTH, int))
filters = [[int(digit) for digit in f"{taps:0{WIDTH}b}"] for taps in TAPS]
sent = 1 - 2 * (np.column_stack([np.convolve(padded, f)[: len(padded)] for f in filters]) % 2)

print("Eb/N0  bits flipped  wrong after decoding")
for decibels in (1, 2, 3, 4):
    variance = 10 ** (-decibels / 10)
    received = sent + rng.normal(scale=variance**0.5, size=sent.shape)
    path = decoder.viterbi(received @ VOLTAGES.T / variance)
    decoded = path.states[:N_BITS] >> WIDTH - 1
    print(
        f"{decibels} dB   {np.mean(received * sent < 0):12.2%}  {np.mean(decoded != message):20.4%}"
    )
