"""The PyTorch baseline for character language modelling."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.functional import cross_entropy, dropout

_EMBEDDING, _HIDDEN, _LAYERS, _DROPOUT = 64, 256, 2, 0.1
_BATCH, _WINDOW, _EPOCHS, _CLIP = 32, 64, 5, 1.0


def _model(symbols: int) -> Any:
    return torch.nn.ModuleList(
        [
            torch.nn.Embedding(symbols, _EMBEDDING),
            torch.nn.LSTM(_EMBEDDING, _HIDDEN, _LAYERS, dropout=_DROPOUT),
            torch.nn.Linear(_HIDDEN, symbols),
        ]
    )


def _losses(model: Any, ids: Any, rows: int, window: int) -> Iterator[tuple[Any, int]]:
    """Each window's mean loss and its count of targets. The state is carried on."""
    embedding, lstm, head = model
    columns = ids[: len(ids) // rows * rows].view(rows, -1).t().contiguous()
    state = None
    for inputs, targets in zip(columns[:-1].split(window), columns[1:].split(window), strict=True):
        y, state = lstm(embedding(inputs), state)
        logits = head(dropout(y, _DROPOUT, model.training))
        yield cross_entropy(logits.flatten(0, 1), targets.flatten()), targets.numel()
        state = tuple(part.detach() for part in state)


def train_and_score(train: str, valid: str, peak_rate: float) -> tuple[float, float]:
    """(bits per character on `valid`, the seconds that training took)"""
    torch.manual_seed(0)
    # Late in training, denormal gradients would slow the products.
    torch.set_flush_denormal(True)
    index = {symbol: number for number, symbol in enumerate(sorted({*train, *valid}))}
    train_ids, valid_ids = (torch.tensor([index[c] for c in text]) for text in (train, valid))
    model = _model(len(index))
    optimizer = torch.optim.AdamW(model.parameters(), peak_rate, fused=True)
    windows = math.ceil((len(train) // _BATCH - 1) / _WINDOW)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, peak_rate, _EPOCHS * windows)

    start = time.perf_counter()
    for _ in range(_EPOCHS):
        for loss, _ in _losses(model, train_ids, _BATCH, _WINDOW):
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), _CLIP)
            optimizer.step()
            schedule.step()
    seconds = time.perf_counter() - start

    with torch.inference_mode():
        # As one sequence, so that every character has all its context.
        scored = _losses(model.eval(), valid_ids, 1, 4096)
        nats = sum(loss.item() * count for loss, count in scored)
    return nats / (len(valid) - 1) / math.log(2), seconds
