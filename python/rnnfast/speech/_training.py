"""Trains an acoustic model on recordings and their transcripts, labels or alignments."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.module import listed
from rnnfast._base.types import Array, Communicator, PathLike, Seed
from rnnfast._distributed import ShardedSequences, joined
from rnnfast._tasks.holdout import hold_out
from rnnfast._tasks.options import require_layer_options, split_options
from rnnfast._tasks.shared_docs import LAYER_OPTIONS, LOOP_PARAMETERS
from rnnfast._tasks.training import Examples, FitSettings, train_network
from rnnfast.speech import _pretrained, _targets
from rnnfast.speech._audio import Source
from rnnfast.speech._augmentation import SpecAugment, VoicePerturbation
from rnnfast.speech._corpus import Corpus
from rnnfast.speech._features import Features
from rnnfast.speech._heads import Symbol
from rnnfast.speech._metrics import metrics
from rnnfast.speech._model import EXAMPLE_AUDIO, AcousticModel
from rnnfast.speech._settings import DEFAULTS, FOR_READY_FEATURES, UNITS, WITHOUT_SKIP
from rnnfast.training import CHECKPOINT_SECONDS, Epoch, History, pretrained_identity

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@filled(audio=EXAMPLE_AUDIO)
@dataclass(frozen=True)
class Result:
    """What `rnnfast.speech.train` returns.

    Attributes
    ----------
    model : AcousticModel
        The model of the last epoch, or with `patience` of the one with the lowest validation loss.
    history : rnnfast.training.History
        The record of each epoch, and each step's loss.
    score : dict of str to float, or None
        The model's scores on the validation recordings, or None if there were none. For text they
        are "wer" and "cer", by greedy decoding. Otherwise they are "accuracy", and for clips
        "macro_f1" too.

    Examples
    --------
    $audio
    >>> valid = [low], ["a"]
    >>> result = rf.speech.train([low, high], texts=["a", "b"], valid=valid, epochs=2, **options)
    >>> len(result.history.epochs), sorted(result.score)
    (2, ['cer', 'wer'])
    """

    model: AcousticModel
    history: History
    score: dict[str, float] | None


@filled(loop=LOOP_PARAMETERS, layer_options=LAYER_OPTIONS, audio=EXAMPLE_AUDIO)
def train(
    audio: Iterable[Source],
    *,
    texts: Iterable[str] | None = None,
    labels: Iterable[Symbol] | None = None,
    alignments: Iterable[ArrayLike] | None = None,
    valid: tuple[Iterable[Source], Iterable[Symbol | ArrayLike]] | None = None,
    pretrained: AcousticModel | None = None,
    cache: PathLike | None = None,
    callbacks: Sequence[Callable[[Epoch], object]] = (),
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    resume: bool = False,
    seed: Seed = None,
    progress: bool = True,
    comm: Communicator | None = None,
    **options: Any,
) -> Result:
    """Build an acoustic model for recordings and their targets, and train it.

    Give exactly one of `texts`, `labels` and `alignments`. The model reads log mel filterbanks of
    25 ms every 10 ms, scaled to zero mean and unit variance over the training set. It is trained
    with AdamW on a one-cycle schedule. The features are kept in a file, so the corpus need not fit
    in memory.

    Parameters
    ----------
    audio : iterable of recordings
        Each is the path of an audio file, such as WAV, FLAC, Ogg or MP3. Or it is a pair
        ``(samples, sample_rate)``, whose samples are (n,) or (n, channels): floats in [-1, 1], or
        full-scale int16 or int32. Or it is a (frames, width) array of ready features, and then
        the model takes only those.
    texts : iterable of str, optional
        Each recording's transcript, to train a recogniser of characters by CTC. Letter case is
        kept. A transcript that needs more steps than its audio has is left out with a warning.
    labels : iterable of str or of int, optional
        Each recording's label, to train a clip classifier.
    alignments : iterable of integer arrays, optional
        Each recording's label for each 10 ms frame, to train a frame tagger. An alignment may be
        up to 2 frames longer or shorter than its recording.
    valid : (audio, targets), optional
        Recordings and their targets to validate on after each epoch, in place of `holdout`.
    pretrained : AcousticModel, optional
        A model of the same task to train further, which is not changed. The new one starts with
        its options, normalisation, words and weights, in float32 if they are int8. Of those
        options, only the dropout rates, `zoneout`, `precision` and `device` may differ. Symbols
        that it lacks are added, with a warning. Clips' labels take the model's type, so "3" is the
        label 3. The training options have their usual defaults.
    cache : str or path, optional
        A folder in which to keep the features, for later runs on the same unchanged recordings.
        By default they go in a temporary file, in TMPDIR. An hour takes 58 MB at 40 bins.
    $loop
    comm : mpi4py communicator, optional
        Trains data-parallel over its ranks, which all end with the same model. Each rank gives its
        own recordings and targets, which may be none, and likewise for `valid`. The options must
        be the same, except `device`. `batch_size` counts the rows of all the ranks, so it must be
        at least their number. The seed is that of rank 0. With several ranks, Ctrl-C writes no
        checkpoint.
    **options
        Any of those below. Where three defaults are given, they are for `texts`, `labels` and
        `alignments`. An option that the chosen cell lacks is an error.

    Returns
    -------
    Result
        It has the trained `model`, the run's `history` and the model's validation `score`.

    Other Parameters
    ----------------
    epochs : int, default 90, 20, 20
        The number of passes over the recordings. The defaults suit about an hour of audio. With
        more, take fewer epochs and wider layers.
    batch_size : int, default 8, 16, 16
        The number of recordings in a step.
    lr : float, default 0.005, 0.003, 0.003
        The peak learning rate.
    weight_decay : float, default 0.1, 0.01, 0.01
        AdamW's weight decay.
    clip_norm : float, default 1.0
        The largest norm of the gradients. 0 turns clipping off.
    patience : int or None, default None
        Stop after this many epochs without a lower validation loss, and keep the best epoch's
        weights. With None, the last epoch's are kept.
    holdout : float, default 0.05
        Without `valid`, the share of `audio` that is validated on and not trained on, up to 0.5.
        Which recordings those are does not depend on `seed`.
    sample_rate : int or None, default None
        The rate in Hz to which audio is converted. None takes the first recording's, kept within
        4,000 to 16,000.
    bins : int, default 40
        The number of mel filters: from 3 to 95 at 8 kHz, or to 126 at 16 kHz.
    stack : int, default 3, 2, 3
        The number of frames that are joined into one step. A frame tagger still labels each frame.
    time_masks : int, default 2
        The number of spans of frames that are zeroed in each training utterance (SpecAugment).
    time_mask_frames : int, default 20, 8, 10
        The most frames in such a span. It never covers over a fifth of its utterance.
    frequency_masks : int, default 2
        The number of bands of bins that are zeroed in each training utterance.
    frequency_mask_bins : int, default 8
        The most bins in such a band. It never covers over a fifth of the bins.
    stretch : float, default 0.15, 0.0, 0.0
        Each training utterance is made longer or shorter by up to this share, at most 0.5. It
        must be 0 with `alignments`.
    warp : float, default 0.04, 0.0, 0.0
        Its spectrum is shifted by up to this share of the bins, at most 0.5, as by another vocal
        tract. For ready features the default is 0.
    gain : float, default 3.0, 0.0, 0.0
        Its level changes with this standard deviation, in dB. For ready features the default is 0.
    cell : str or subclass of rnnfast.Cell, default "LSTM"
        The kind of recurrent layer: "RNN", "GRU", "LSTM", "HighwayLSTM", "ResidualLSTM", "RHN", the
        name of a class in `rnnfast.cells`, or a class of your own, with its options.
    hidden_size : int, default 64, 96, 160
        The width of each recurrent layer, in each direction.
    num_layers : int, default 4, 2, 3
        The number of recurrent layers.
    bidirectional : bool, default True
        Whether the layers also read backward. Live transcription needs False.
    skip : {None, "residual", "highway"}, default "residual", None, None
        The skip connection between the recurrent layers. The default is always None for
        HighwayLSTM, ResidualLSTM and RHN, which have shortcuts of their own.
    dropout : float, default 0.1
        The dropout rate between the recurrent layers, and before the output layer.
    device : {"cpu", "cuda"}, default "cpu"
        Where the recurrent layers run.
    $layer_options

    Raises
    ------
    TypeError
        If an option is unknown, or not exactly one kind of target is given.
    ValueError
        If any recordings are missing, damaged or shorter than a frame. All are read before
        training starts, and the one error lists them, numbering those of `valid` on from `audio`.

    Notes
    -----
    libsndfile reads WAV, FLAC, Ogg, uncompressed NIST and more, and PyAV reads MP3, M4A, AAC, WebM
    and AMR. The sample rate may be from 1 to 768 kHz. The filterbanks are Kaldi's, without dither.
    In transcripts, white space is tidied and Unicode is normalised to NFC.

    A file is read whole, or refused by name. MP3, Ogg, FLAC, WAV, M4A or WebM files that were
    joined end to end are read whole, unless the sample rate changes. So is an MP3 with no length
    frame, and a WAV whose size field is zero, too small, a placeholder, or too large although the
    file's own size is right. Any other uncompressed file with more samples than its header states
    is an error, but tags, zeros and up to 1 KB of anything else may follow the samples. A file that
    is cut short is an error if its header states a size.

    Samples of shape (channels, n) are an error, or a warning if n is 9 to 32. For a smaller n the
    order cannot be told. There are also warnings for floats beyond ±8, for a recording that never
    reaches one 16-bit step, and for channels that cancel in their mean.

    Examples
    --------
    $audio
    >>> model = rf.speech.train([low, high], texts=["lo", "hi"], **options).model
    >>> model.symbols, model.words
    (('h', 'i', 'l', 'o'), ('hi', 'lo'))
    >>> model.transcribe(high, words=model.words)
    'hi'
    """
    given = {"text": texts, "label": labels, "frames": alignments}
    tasks = [task for task, targets in given.items() if targets is not None]
    if len(tasks) != 1:
        raise TypeError("train takes exactly one of texts, labels and alignments")
    (task,) = tasks
    with joined(comm) as ranks:
        with ranks.failing_together():
            origin = pretrained_identity(pretrained, AcousticModel)
        ranks.require_same_options(options | {"the task": task} | origin, valid)
        corpus = Corpus(task, audio, given[task], valid, ranks)
        features, settings = _resolve_options(task, corpus, options, pretrained)
        fit_settings, options = split_options(FitSettings, settings)
        masks, options = split_options(SpecAugment, options)
        perturbation, options = split_options(VoicePerturbation, options)
        if task == "frames" and perturbation.stretch:
            raise ValueError("stretch does not apply to alignments, which fix each frame's label")
        ranks.require_batch_size(fit_settings.batch_size)
        share = checks.number("holdout", options.pop("holdout"), 0, 0.5)
        rng = np.random.default_rng(checks.draw_seed(seed))

        targets = corpus.targets
        if pretrained is not None and task == "label":
            targets = _pretrained.labels_like(pretrained, targets)
        known = () if pretrained is None else pretrained.symbols
        symbols = _targets.symbols_of(task, targets, known)
        ids = _targets.encoded(task, targets, symbols)
        if valid is None:
            classes = np.array(ids) if task == "label" else np.zeros(corpus.audio_count, int)
            # The seed is fixed, so that a run that resumes without one holds out the same rows.
            training, held_out = hold_out(classes, share, np.random.default_rng(0))
        else:
            trained_symbols = _targets.symbols_of(task, targets[: corpus.audio_count], known)
            if unseen := {*symbols} - {*trained_symbols}:
                shown = listed(map(repr, unseen))
                warnings.warn(f"valid has symbols that training lacks: {shown}", stacklevel=2)
            training, held_out = np.split(np.arange(len(targets)), [corpus.audio_count])
        transcripts = (targets[row] for row in training if task == "text")
        known_words = () if pretrained is None else pretrained.words
        words = sorted({word for text in transcripts for word in text.split()}.union(known_words))
        stack, cell = options.pop("stack"), options.pop("cell")
        require_layer_options(cell, options, "an acoustic model", also=("bidirectional", "device"))
        model = AcousticModel(task, symbols, words, features, stack, cell, options, rng)

        with corpus.extracted(features, cache, progress) as (frames, lengths, digest):
            is_usable = np.ones(len(targets), bool)
            if task == "text":
                is_usable = _targets.alignable_rows(ids, -(-lengths // stack))
            elif task == "frames":
                ids = _targets.trimmed_to_frames(ids, lengths)
            rows = training[is_usable[training]], held_out[is_usable[held_out]]
            if len(rows[0]) == 0:
                raise ValueError("every transcript is too long for its audio: lower stack")
            if pretrained is None:
                model.input._fit(frames, rows[0])
            else:
                _pretrained.init_from(model, pretrained)
            history = train_network(
                model,
                Examples(frames, lengths, ids, _targets.objective_of(task, stack), *rows),
                fit_settings,
                perturbation,
                masks,
                callbacks=callbacks,
                checkpoint=checkpoint,
                checkpoint_seconds=checkpoint_seconds,
                resume=resume,
                settings={
                    "task": task,
                    **origin,
                    **dataclasses.asdict(fit_settings),
                    **dataclasses.asdict(masks),
                    **dataclasses.asdict(perturbation),
                    # These come before the hashes that they change, so that an error names them.
                    **dataclasses.asdict(features),
                    "holdout": share if valid is None else None,
                    "seed": int(seed) if isinstance(seed, int | np.integer) else None,
                    "the audio's hash": digest,
                    "the targets' hash": _hash([*ids, held_out]),
                },
                seed=rng,
                progress=progress,
                bits_per=UNITS[task],
            )
            scores = _held_out_metrics(model, frames, held_out, targets) if len(held_out) else None
    return Result(model, history, scores)


def _resolve_options(
    task: str, corpus: Corpus, options: dict[str, Any], pretrained: AcousticModel | None
) -> tuple[Features, dict[str, Any]]:
    """Return the feature settings, and all the other options with their defaults filled in."""
    if pretrained is not None:
        options = _pretrained.options_from(pretrained, task, options)
    settings = DEFAULTS[task] | options
    asked = settings.pop("sample_rate"), settings.pop("bins")
    features = corpus.choose_features(*asked) if pretrained is None else pretrained._features
    if features.sample_rate is None:
        if options.get("sample_rate") or options.get("bins", features.bins) != features.bins:
            raise ValueError(
                f"sample_rate and bins are for audio, not for ready features {features.bins} wide"
            )
        settings |= {name: options.get(name, value) for name, value in FOR_READY_FEATURES.items()}
    if settings["cell"] in WITHOUT_SKIP:
        settings["skip"] = options.get("skip")
    return features, settings


def _held_out_metrics(
    model: AcousticModel, frames: ShardedSequences, rows: Array, targets: Sequence[Any]
) -> dict[str, float]:
    predictions = model._decode_all(frames.read(rows), model._new_head(None, None))
    # `sum` concatenates the shards' lists, so the references and the predictions stay in step.
    references = [targets[row] for row in frames.sum(frames.held(rows).tolist())]
    return metrics(model.task, references, frames.sum(predictions))


def _hash(targets: Iterable[Array | int]) -> str:
    digest = hashlib.sha256()
    for target in targets:
        digest.update(json.dumps(np.asarray(target).tolist()).encode())
    return digest.hexdigest()[:16]
