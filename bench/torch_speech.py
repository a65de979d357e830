"""The PyTorch baseline on an4: a 3 × 160 BiLSTM with character CTC, for 50 epochs.

It has rnnfast's features, masks and length buckets. Its batches are padded and not packed: packing
would leave torch's fused kernels, and take several times as long.
"""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import torch
from corpora import Split

from rnnfast._base.types import Array
from rnnfast._tasks.batches import BucketSampler
from rnnfast._tasks.frames import moments, stacked
from rnnfast.speech._augmentation import SpecAugment
from rnnfast.speech._features import Features
from rnnfast.speech._metrics import metrics
from rnnfast.speech._targets import encoded, symbols_of

BINS, STACK, WIDTH, LAYERS, BATCH, PEAK_RATE = 40, 3, 160, 3, 16, 3e-3
MASKS = SpecAugment(time_masks=2, time_mask_frames=20, frequency_masks=2, frequency_mask_bins=8)


def _batch(utterances: list[Array], rng: np.random.Generator | None) -> tuple[Any, Any]:
    lengths = np.array([len(frames) for frames in utterances])
    x = torch.nn.utils.rnn.pad_sequence([*map(torch.from_numpy, utterances)]).numpy()
    if rng is not None:
        MASKS(x, lengths, rng)
    x, steps = stacked(x, lengths, STACK)
    return torch.from_numpy(x), torch.from_numpy(steps)


def run(train: Split, test: Split, seed: int, epochs: int = 50) -> dict[str, float]:
    torch.manual_seed(seed)
    rng, alphabet = np.random.default_rng(seed), symbols_of("text", train.targets)
    raw = [[Features(16000, BINS).of(path) for path in part.inputs] for part in (train, test)]
    mean, spread = moments(raw[0])
    seen, unseen = ([((x - mean) / spread).astype(np.float32) for x in part] for part in raw)
    ids = [torch.from_numpy(row).long() for row in encoded("text", train.targets, alphabet)]
    rnn = torch.nn.LSTM(BINS * STACK, WIDTH, LAYERS, dropout=0.1, bidirectional=True)
    output = torch.nn.Linear(2 * WIDTH, len(alphabet) + 1)
    weights = [*rnn.parameters(), *output.parameters()]
    buckets = BucketSampler(np.arange(len(seen)), np.array([len(x) for x in seen]), BATCH)
    optimiser = torch.optim.AdamW(weights, fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, epochs * len(buckets))

    started = time.perf_counter()
    for _ in range(epochs):
        dealt = buckets.resampled(rng)
        for index in rng.permutation(len(dealt)):
            x, steps = _batch([seen[row] for row in dealt[index]], rng)
            targets = [ids[row] for row in dealt[index]]
            sizes = torch.tensor([len(target) for target in targets])
            scores = output(rnn(x)[0]).log_softmax(2)
            optimiser.zero_grad()
            torch.nn.functional.ctc_loss(
                scores, torch.cat(targets), steps, sizes, zero_infinity=True
            ).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1)
            optimiser.step()
            rate.step()
    seconds = time.perf_counter() - started

    rnn.eval()
    with torch.no_grad():
        paths = [output(rnn(_batch([x], None)[0])[0])[:, 0].argmax(1) for x in unseen]
    texts = ["".join(alphabet[i - 1] for i in p.unique_consecutive().tolist() if i) for p in paths]
    scores = metrics("text", test.targets, texts)
    figures = {f"PyTorch greedy {name}, %": 100 * value for name, value in scores.items()}
    return {"PyTorch training, s": seconds, **figures}
