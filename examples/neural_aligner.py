"""Trains a small network through the lattice, from recordings whose frames have no labels.

Each recording says four sounds in an order that is known, at times that are not. The loss sums
over every alignment, and the network learns to recognise the sounds and so to find the times.
"""

import matplotlib.pyplot as plt
import torch

import hmmc.torch

N_SOUNDS, N_SAID, N_FRAMES, N_BANDS, N_RECORDINGS = 6, 4, 40, 8, 64

torch.manual_seed(0)
said = torch.rand(N_RECORDINGS, N_SOUNDS).argsort()[:, :N_SAID]
ends = (0.3 + torch.rand(N_RECORDINGS, N_SAID)).cumsum(1)
ends = N_FRAMES * ends / ends[:, -1:]
truth = (torch.arange(N_FRAMES)[:, None] >= ends[:, None, :-1]).sum(2)  # Each frame's place.
spectra = torch.randn(N_SOUNDS, N_BANDS)
frames = spectra[said.gather(1, truth)] + torch.randn(N_RECORDINGS, N_FRAMES, N_BANDS)

# The states are places in the transcript. A path begins at the first, stays or moves on by one,
# and ends at the last.
places = torch.eye(N_SAID)
start, end, moves = places[0].log(), places[-1].log(), (places + places.roll(1, 1)).triu().log()
network = torch.nn.Sequential(
    torch.nn.Linear(N_BANDS, 32), torch.nn.Tanh(), torch.nn.Linear(32, N_SOUNDS)
)


def scores() -> torch.Tensor:
    """(recordings, frames, places): how well each frame fits the sound at each place."""
    return network(frames).log_softmax(2).take_along_dim(said[:, None, :], 2)


losses = []
for _ in range(100):
    loss = -hmmc.torch.log_partition(start, moves, scores(), log_end=end).mean() / N_FRAMES
    network.zero_grad()
    loss.backward()
    for weights in network.parameters():
        weights.data -= weights.grad
    losses.append(loss.item())

found = hmmc.torch.viterbi(start, moves, scores(), log_end=end)
print(f"{(found == truth).float().mean():.1%} of the frames are aligned right")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
left.plot(losses)
left.set(xlabel="step of training", ylabel="loss a frame")
probs = scores()[0].detach().exp().numpy()
right.imshow(probs.T, origin="lower", aspect="auto", cmap="Greys")
right.plot(truth[0].tolist(), linewidth=5, alpha=0.6, label="true")
right.plot(found[0].tolist(), label="found")
right.set(xlabel="frame", ylabel="place in the transcript", yticks=range(N_SAID))
right.legend()
plt.show()
