"""Reads a speech corpus for a Python caller, with the reader that the speech commands use."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.types import PathLike
from rnnfast._data.audio_listing import AudioReference
from rnnfast._data.options import SCP_FILES
from rnnfast._data.read_corpus_arguments import (
    ENCODING_DOC,
    HEADER_AND_SEPARATOR_DOC,
    checked_options,
    checked_paths,
)
from rnnfast._data.speech_corpus import read_with_targets
from rnnfast.speech._settings import ARGUMENTS


# The generated comparison would fail on targets that are arrays.
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Utterances:
    """Recordings and their targets, as `read_corpus` returns them. The lists have one length.

    Attributes
    ----------
    audio : list
        References to the recordings, which have not been opened: paths, or objects that locate a
        span of a file or a Kaldi matrix of features. `train` and
        `AcousticModel.evaluate` take the list, and `AcousticModel.transcribe` takes an item.
    targets : list of str or list of ndarray
        The transcripts, the labels, or for each utterance an int32 array of shape (frames,).
    task : {"text", "label", "frames"}
        Which of those `targets` holds. Pass them to `train` as `texts`, `labels` or `alignments`.
    names : list of str
        Each utterance's Kaldi id, its path as the manifest spells it, or its file in a folder.

    Examples
    --------
    >>> from pathlib import Path
    >>> import rnnfast as rf
    >>> _ = Path("clips.csv").write_text("path,label\\na.wav,dog\\nb.wav,cat\\n")
    >>> clips = rf.speech.read_corpus("clips.csv")
    >>> clips
    <Utterances: 2 for the task 'label'>
    >>> clips.names, clips.targets
    (['a.wav', 'b.wav'], ['dog', 'cat'])
    """

    audio: list[AudioReference]
    targets: list[Any]  # `task` decides the type, and a union would suit no argument of `train`
    task: str
    names: list[str]

    def __repr__(self) -> str:
        return f"<Utterances: {len(self.audio):,} for the task {self.task!r}>"


@filled(header_and_separator=HEADER_AND_SEPARATOR_DOC, encoding=ENCODING_DOC)
def read_corpus(
    path: PathLike | Iterable[PathLike],
    *,
    task: Literal["text", "label", "frames"] | None = None,
    path_column: str | int | None = None,
    text_column: str | int | Sequence[str | int] | None = None,
    label_column: str | int | None = None,
    header: bool | None = None,
    separator: str | None = None,
    alignments: PathLike | Iterable[PathLike] | None = None,
    scp: Literal["wav", "feats"] | None = None,
    encoding: str = "utf-8",
    encoding_errors: Literal["strict", "replace", "ignore"] = "strict",
) -> Utterances:
    """List a corpus's recordings and read their targets, as `rnnfast speech train` does.

    No audio is opened, so a missing or damaged recording is reported only when it is used.
    Utterances that lack a transcript, and files that are not audio, are skipped with a warning that
    counts them. Options that do not apply to the kind of data are ignored.

    Parameters
    ----------
    path : str, os.PathLike or list of them
        One of three kinds of data. A manifest is a CSV, TSV or JSON file with a column of paths,
        relative to its own folder, one of transcripts or labels, and optionally `offset` and
        `duration` in seconds. A Kaldi data directory has `wav.scp` (with or without `segments`) or
        `feats.scp`, and `text` or `ali.*`; a shell pipe in it is refused. In any other folder, each
        subfolder holds the clips of a class. Several paths make one corpus.
    task : {"text", "label", "frames"}, optional
        Whether to read transcripts, a label for each recording, or a label for each 10 ms frame. By
        default it is what the data holds, which must then be only one of these. With "label", a
        Kaldi directory's `text` gives the labels.
    path_column, text_column, label_column : str or int, optional
        A manifest's column, by its name in any letter case or by its position from 0. The defaults
        are "path", "text" and "label". Without `task`, one of the last two chooses it. A list of
        text columns is joined with spaces.
    $header_and_separator
    alignments : str, os.PathLike or list of them, optional
        Kaldi archives or .scp files of labels for frames, in place of the directory's `ali.*`.
        They choose the task "frames".
    scp : {"wav", "feats"}, optional
        Whether a Kaldi directory gives its audio or its ready features. By default it gives the
        audio if it has `wav.scp`.
    $encoding

    Returns
    -------
    Utterances
        The `audio`, `targets`, `task` and `names`, in the order of the lines or the files' names.

    Raises
    ------
    ValueError
        If the task is ambiguous, no utterance is left, or a line is malformed. The message names
        the file and the line.
    OSError
        If the manifest, or a Kaldi directory's `text`, is missing or cannot be opened.

    Notes
    -----
    A manifest is parsed as `rnnfast.text.read_corpus` parses a table, and its paths may have
    Windows' backslashes. A row with no path or no label is an error. A duration that is empty, 0 or
    -1 reaches to the recording's end. A duration without an offset may exceed the file's, and is
    ignored if it is not a number. Of several paths, the first decides the task.

    In a class folder, each file with an audio suffix is a clip, at any depth. Hidden, system and
    empty files are skipped, as are files outside the class folders.

    In a Kaldi directory, a line of `wav.scp` is ``id path``, and one of `feats.scp` is ``id
    file.ark:offset``. A relative path starts from the working directory, as in Kaldi, or from the
    data directory if only that has the file. `segments` applies only to `wav.scp`, and has lines of
    ``id recording start end [channel]``, in seconds. An end of -1 is the recording's. Channels
    count from 0, and by default are averaged. In `text`, an id alone is silence. Utterances that
    lack audio or a target are skipped, and a repeated id is an error.

    The `ali.*` files are text or binary archives, gzipped or not. They are all joined, unless one
    is an .scp, which then stands for the rest.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> import soundfile
    >>> import rnnfast as rf
    >>> for name, pitch in [("low", 0.2), ("high", 1.2)]:
    ...     soundfile.write(f"{name}.wav", 0.3 * np.sin(pitch * np.arange(2000)), 8000)
    >>> _ = Path("tones.csv").write_text("path,text\\nlow.wav,lo\\nhigh.wav,hi\\n")
    >>> tones = rf.speech.read_corpus("tones.csv")
    >>> tones.task, tones.targets
    ('text', ['lo', 'hi'])
    >>> result = rf.speech.train(tones.audio, texts=tones.targets, epochs=1, seed=0, progress=False)
    >>> sorted(result.model.evaluate(tones.audio, tones.targets))
    ['cer', 'wer']
    """
    options = checked_options(
        path_column=path_column,
        text_column=text_column,
        label_column=label_column,
        header=header,
        separator=separator,
        encoding=encoding,
        encoding_errors=encoding_errors,
    )
    checks.choice("task", task, (*ARGUMENTS, None))
    checks.choice("scp", scp, (*SCP_FILES, None))
    files = () if alignments is None else checked_paths("alignments", alignments)
    options = dataclasses.replace(options, alignments=files, scp=scp)
    listing = read_with_targets(checked_paths("path", path), options, task)
    assert listing.task is not None
    return Utterances(listing.audio, listing.targets, listing.task, listing.names)
