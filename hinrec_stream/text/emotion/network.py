"""The LSTM in torch, for training. Only `training` imports this, and only once it has examples."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from hinrec_stream.text.emotion.vocabulary import UNKNOWN, Sequences

_BATCH = 64
_FEWEST_BATCHES = 40  # in an epoch, so that a small file is learnt too
_RATE = 0.004
_DROPOUT = 0.2
_WORD_DROPOUT = 0.1


class Network(nn.Module):
    """Word vectors, an LSTM (dmhr 4-9), and a last layer over its output joined with the rating (dmhr 11)."""

    def __init__(self, vectors: np.ndarray, hidden: int) -> None:
        super().__init__()
        self.vectors = torch.tensor(vectors)  # fixed: tuning them overfits
        self.lstm = nn.LSTM(vectors.shape[1] + 1, hidden, batch_first=True)
        self.head = nn.Linear(hidden + 1, 1)
        self.dropout = nn.Dropout(_DROPOUT)
        with torch.no_grad():
            self.head.weight[0, -1] = 0  # stays 0 where no example has a rating

    def forward(self, rows: Tensor, valences: Tensor, real: Tensor, ratings: Tensor) -> Tensor:
        if self.training:
            rows = rows.masked_fill(torch.rand(rows.shape) < _WORD_DROPOUT, UNKNOWN)
        words = self.dropout(self.vectors[rows])
        outputs, _ = self.lstm(torch.cat([words, valences[..., None]], dim=2))
        peak = outputs.masked_fill(~real[..., None], -1).max(dim=1).values
        return self.head(torch.cat([self.dropout(peak), ratings[:, None]], dim=1))[:, 0]

    def export(self) -> dict[str, np.ndarray]:
        """The weights as `lstm.run` takes them."""
        state = {name: value.numpy() for name, value in self.state_dict().items()}
        bias = state["lstm.bias_ih_l0"] + state["lstm.bias_hh_l0"]
        gates = np.vstack([state["lstm.weight_hh_l0"].T, state["lstm.weight_ih_l0"].T, bias])
        head = np.append(state["head.weight"], state["head.bias"])
        return {"vectors": self.vectors.numpy(), "gates": np.ascontiguousarray(gates), "head": head}


def pad(texts: Sequences, chosen: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The chosen texts' rows and valences at one length, and which places are real."""
    starts, ends = texts.starts[chosen, None], texts.starts[chosen + 1, None]
    places = starts + np.arange((ends - starts).max())
    real = places < ends
    places[~real] = 0
    return torch.from_numpy(texts.rows[places]), torch.from_numpy(texts.valences[places]), torch.from_numpy(real)


def fit(
    texts: Sequences,
    ratings: np.ndarray,
    labels: np.ndarray,
    importance: np.ndarray,
    prior: np.ndarray,
    vectors: np.ndarray,
    hidden: int,
    epochs: int,
    seed: int,
) -> dict[str, np.ndarray]:
    """Train a network to correct the log-odds `prior`."""
    columns = torch.tensor(np.stack([ratings, labels, importance, prior]), dtype=torch.float32)
    batches = list(_batches(np.diff(texts.starts), epochs, np.random.default_rng(seed)))
    with _repeatable(seed):
        network = Network(vectors, hidden)
        optimiser = _Adam(list(network.parameters()))
        for step, chosen in enumerate(batches):
            rating, label, weight, odds = columns[:, chosen]
            odds = odds + network(*pad(texts, chosen), rating)
            network.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(odds, label, weight).backward()
            optimiser.step(_RATE * (1 - step / len(batches)))
    return network.export()


def _batches(lengths: np.ndarray, epochs: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Texts of about one length go together, so that little time goes on padding."""
    size = min(_BATCH, 1 + len(lengths) // _FEWEST_BATCHES)
    for _ in range(epochs):
        order = np.argsort(lengths * random.uniform(0.8, 1.2, len(lengths)))
        for start in random.permutation(np.arange(0, len(order), size)):
            yield order[start : start + size]


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """One thread and one seed, leaving torch as the host program had it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


class _Adam:
    """torch's Adam through its function: the class imports the compiler, which takes longer than a refresh."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._parameters = parameters
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = [torch.zeros(()) for _ in parameters]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        adam(
            *(self._parameters, gradients, self._means, self._squares, [], self._steps),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
