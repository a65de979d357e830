"""The speech commands, on tones: a low one says A, and a high one B."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf
from rnnfast._cli import main

soundfile = pytest.importorskip("soundfile")
kaldi = pytest.importorskip("kaldi_native_io")
pytestmark = pytest.mark.filterwarnings("default::UserWarning")

RATE = 8000
TEXTS = ["A", "B", "AB", "BA", "A B", "B A", "AB A", "B BA"]
TINY = "--hidden-size 16 --num-layers 1 --bins 8 --time-masks 0 --frequency-masks 0 --seed 0"
TRAIN = f"speech train {TINY} --batch-size 4 --lr 0.03 --threads 1 --quiet"


def say(path, text):
    time = np.arange(RATE // 10) / RATE
    tones = [np.sin(2 * np.pi * {"A": 400, "B": 2500, " ": 1200}[c] * time) for c in text]
    noise = np.random.default_rng(0).normal(0, 0.01, len(text) * len(time))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.5 * np.concatenate(tones) + noise, RATE)


def write(path, *lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines), "utf-8")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    for index, text in enumerate(TEXTS):
        say(root / f"audio/{index}.wav", text)
    write(root / "text.csv", "path,text", *(f"audio/{i}.wav,{t}" for i, t in enumerate(TEXTS)))
    write(root / "label.csv", "path,label", *["audio/0.wav,low", "audio/1.wav,high"] * 4)
    for task, epochs in (("text", 80), ("label", 10)):
        files = [str(root / f"{task}.csv"), "-o", str(root / task)]
        assert main([*TRAIN.split(), *files, f"--epochs={epochs}", "--holdout=0"]) == 0
    return root


@pytest.fixture
def shell(shell, corpus):
    shutil.copytree(corpus, "data")
    return shell


def kaldi_directory():
    write("kaldi/wav.scp", *(f"u{i} data/audio/{i}.wav" for i in range(len(TEXTS))))
    write("kaldi/text", *(f"u{i} {text}" for i, text in enumerate(TEXTS)))


def test_a_recogniser_learns_and_transcribes(shell):
    score = shell.json("speech eval data/text data/text.csv --quiet")
    assert (score["wer"], score["cer"], score["utterances"]) == (0, 0, 8)
    assert "WER         0.00%" in shell.output("speech eval data/text data/text.csv --quiet")
    assert (
        shell.output("speech transcribe data/text data/audio/6.wav") == "data/audio/6.wav\tAB A\n"
    )
    for audio in ("data/audio", "data/text.csv"):
        result = shell.json(f"speech transcribe data/text {audio} --beam 4")
        assert [row["text"] for row in result["transcripts"]] == TEXTS
        assert result["audio_seconds"] == pytest.approx(2)
        assert result["real_time_factor"] == pytest.approx(result["seconds"] / 2)


def test_a_classifier_learns(shell):
    score = shell.json("speech eval data/label data/label.csv --quiet")
    assert (score["accuracy"], score["macro_f1"]) == (1, 1)
    assert shell.output("speech transcribe data/label data/audio/1.wav").endswith("\thigh\n")


def test_words_limit_the_transcript(shell):
    write("words", ";;; a comment", "a\tEY", "a(2)  AH", "", "ba B AA", "zoo Z UW")
    status, out, err = shell.run("speech transcribe data/text data/audio --words words --json")
    texts = [row["text"] for row in json.loads(out)["transcripts"]]
    assert (status, set(" ".join(texts).split())) == (0, {"A", "BA"})
    assert "skipped 1 of the 3 words, such as 'zoo'" in err
    assert shell.json("speech eval data/text data/text.csv --training-words --quiet")["wer"] == 0


def test_one_bad_file_loses_no_other(shell):
    command = "speech transcribe data/text text.txt data/audio/2.wav lost.wav"
    status, out, err = shell.run(command)
    assert (status, out) == (2, "data/audio/2.wav\tAB\n")
    assert "text.txt: not audio" in err and "lost.wav: no such file" in err
    result = json.loads(shell.run(f"{command} --json")[1])
    assert [row["source"] for row in result["failures"]] == ["text.txt", "lost.wav"]
    assert "lost.wav: no such file" in shell.error("speech transcribe data/text lost.wav")


@pytest.mark.parametrize(
    "command", [f"{TRAIN} data/text.csv -o model --valid", "speech eval --quiet data/text"]
)
def test_bad_audio_is_listed_by_line(shell, command):
    soundfile.write("short.wav", np.zeros(40), RATE)
    write("m.csv", "path,text", "lost.wav,A", "", "data/audio/0.wav,A", "text.txt,B", "short.wav,A")
    write("model", "an earlier model")
    before = shell.files()
    status, out, err = shell.run(f"{command} m.csv")
    assert (status, out, shell.files()) == (2, "", before)
    *faults, total = err.splitlines()
    assert [line.split(": ")[1] for line in faults] == [f"m.csv, line {n}" for n in (2, 5, 6)]
    assert "shorter than one frame" in faults[2] and "3 of the" in total


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("m.csv", "\ufeffTones\r\n\r\nText;Path\r\nAB;data\\audio\\2.wav\r\n", ""),
        ("m.jsonl", '\n{"path": "data/audio/2.wav", "text": "AB"}', ""),
        ("m.tsv", "data/audio/2.wav\tAB", "--path-column 1 --text-column 2"),
        ("m.csv", "file,text\ndata/audio/2.wav,AB", "--path-column file"),
        ("m.csv", "path,label,text\ndata/audio/2.wav,x,AB", "--task text"),
    ],
)
def test_manifests_as_users_have_them(shell, name, content, flags):
    Path(name).write_bytes(content.encode())
    result = shell.json(f"{TRAIN} {name} -o model --epochs 1 --holdout 0 {flags}")
    assert (result["task"], result["symbols"], result["utterances"]) == ("text", ["A", "B"], 1)


def test_class_folders_skip_what_is_no_clip(shell):
    for name in ("low/1.wav", "low/deep/2.FLAC", "high/1.wav", "high/2.wav", "high/.3.wav"):
        say(f"clips/{name}", "A" if name.startswith("low") else "B")
    write("clips/low/Thumbs.db", "x")
    write("clips/low/notes.txt", "x")
    write("clips/low/empty.wav")
    status, out, err = shell.run(f"{TRAIN} clips -o model --epochs 1 --holdout 0 --json")
    assert (status, json.loads(out)["utterances"]) == (0, 4)
    assert err == "rnnfast: warning: clips: skipped 2 hidden or system, 1 empty, 1 not audio\n"
    assert rf.load("model").symbols == ("high", "low")


def test_a_kaldi_directory_trains_the_same_model_as_a_manifest(shell):
    kaldi_directory()
    for data, model in (("kaldi", "first"), ("data/text.csv", "second")):
        shell.output(f"{TRAIN} {data} -o {model} --epochs 2 --holdout 0.25 --cache cache")
    assert Path("first").read_bytes() == Path("second").read_bytes()


def test_segments_cut_a_recording(shell):
    say("kaldi/long.wav", "ABBA")
    write("kaldi/wav.scp", "long long.wav")
    write("kaldi/segments", "u1 long 0 0.2", "u2 long 0.2 -1", "u3 long 0 0.1")
    write("kaldi/text", "u2\tBA", "u1 AB", "u4 B")
    assert shell.output("speech transcribe data/text kaldi") == "u1\tAB\nu2\tBA\nu3\tA\n"
    _, out, err = shell.run("speech eval data/text kaldi --json --quiet")
    assert json.loads(out)["wer"] == 0
    assert "skipped 1 with no text (such as 'u3'), 1 with no audio (such as 'u4')" in err


def test_features_and_alignments_train_a_tagger(shell):
    labels = np.random.default_rng(0).choice([3, 7], (8, 12))
    write("kaldi/ali.1.txt", *(f"u{i} {' '.join(map(str, row))}" for i, row in enumerate(labels)))
    with kaldi.FloatMatrixWriter("ark,scp:kaldi/feats.ark,kaldi/feats.scp") as writer:
        for index, row in enumerate(labels):
            writer.write(f"u{index}", np.eye(8, dtype=np.float32)[row])
    shell.output(f"{TRAIN} kaldi -o model --epochs 20 --stack 1 --holdout 0")
    assert shell.json("speech eval model kaldi --quiet")["accuracy"] == 1
    first = shell.output("speech transcribe model kaldi").splitlines()[0]
    assert first == f"u0\t{' '.join(map(str, labels[0]))}"

    write("unknown.txt", *(f"u{i} {'9 ' * 12}" for i in range(8)))
    assert (
        "labels that the model lacks"
        in shell.run("speech eval model kaldi --alignments unknown.txt")[2]
    )
    write("other.txt", "u0 3 7", *(f"u{i} {'3 ' * 12}" for i in range(1, 8)))
    status, _, errors = shell.run(f"{TRAIN} kaldi -o model --alignments other.txt")
    assert status == 2
    assert "feats.scp, line 1: the alignment has 2 labels" in errors
    write("heard/wav.scp", "u0 0.wav")
    assert "has wav.scp but no feats.scp, which is needed for a model of ready features" in (
        shell.error("speech transcribe model heard")
    )


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("wav.scp", "u1 touch ran |", "wav.scp, line 1: 'touch ran |' is a shell pipe"),
        ("wav.scp", "u1", "wav.scp, line 1 has nothing after its id"),
        ("text", "u1 A\nu1 B", "text, line 2 repeats the id 'u1'"),
        ("text", "other A", "no utterance has both audio and text"),
        ("segments", "u1 u1 0,1 0,2", "segments, line 1 must be an id, a recording"),
        ("segments", "u1 lost 0 1", "has no recording 'lost'"),
        ("ali.txt", "u1 1 2", "choose with --task"),
    ],
)
def test_a_faulty_kaldi_directory(shell, name, line, message):
    kaldi_directory()
    write(f"kaldi/{name}", line)
    assert message in shell.error(f"{TRAIN} kaldi -o model")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} both.csv -o model", "choose with --task"),
        (f"{TRAIN} text.txt -o model", "no header with 'path' and either"),
        (f"{TRAIN} lost.csv -o model", "lost.csv: No such file"),
        (f"{TRAIN} kaldi/wav.scp -o model", "name the directory"),
        (f"{TRAIN} both.csv --task label -o model", "only the class 'x'"),
        (f"{TRAIN} both.csv --task text -o a.wav", "a.wav is both the model and an input"),
        (f"{TRAIN} kaldi -o kaldi/text", "kaldi/text is both the model and an input"),
        (f"{TRAIN} data/text.csv -o model --stack 0", "--stack must"),
        (f"{TRAIN} data/text.csv -o model --depth 2", "--depth does not apply"),
        ("speech eval data/text data", "the task is 'text'"),
        ("speech eval data/label both.csv", "none of the model's classes"),
        ("speech eval data/label data/label.csv --beam 2", "gives labels, not text"),
        ("speech transcribe data/text a.wav --beam 0", "--beam must"),
        ("speech transcribe data/text a.wav --words text.txt", "text.txt has no word"),
        ("speech transcribe layer a.wav", "not an acoustic model"),
    ],
)
def test_a_mistake_is_one_line(shell, command, message):
    kaldi_directory()
    say("a.wav", "A")
    write("both.csv", "path,text,label", "a.wav,A,x")
    rf.save(rf.GRU(2, 2), "layer")
    assert message in shell.error(command)


def test_transcripts_in_another_case_are_reported(shell):
    write("m.csv", "path,text", "data/audio/2.wav,ab", "data/audio/0.wav,")
    err = shell.run("speech eval data/text m.csv --quiet")[2]
    assert "skipped 1 with no text" in err and "m.csv, line 2, have characters" in err


def test_a_transcript_too_long_for_its_audio_is_named_by_line(shell):
    write("m.csv", "path,text", "data/audio/2.wav,AB", "data/audio/0.wav,ABABABABABAB")
    status, _, err = shell.run(f"{TRAIN} m.csv -o model --epochs 1 --holdout 0")
    assert status == 0 and "too long" in err and "(such as m.csv, line 3)" in err


def test_flags_reach_the_model_and_the_plot_is_drawn(shell):
    pytest.importorskip("matplotlib")
    flags = "--cell rhn --depth 2 --unidirectional --zoneout 0.1 --epochs 1 --plot curve.svg"
    out = shell.output(f"{TRAIN} data/text.csv -o model --valid data/text.csv {flags}")
    rnn = rf.load("model").rnn
    assert (type(rnn), rnn.depth, rnn.bidirectional, rnn.zoneout) == (rf.RHN, 2, False, 0.1)
    assert "validation WER" in out and "bits per character" in Path("curve.svg").read_text()


def test_a_pretrained_model_is_trained_further_and_decides_the_task(shell):
    write("both.csv", "path,text,label", "data/audio/0.wav,A,low")
    command = "speech train both.csv -o model --epochs 1 --lr 1e-6 --quiet --pretrained"
    for task in ("label", "text"):
        assert shell.json(f"{command} data/{task}")["task"] == task
    assert shell.json("speech eval model data/text.csv --quiet")["cer"] < 0.2
    assert "--bins does not apply" in shell.error(f"{command} data/text --bins 9")


@pytest.mark.parametrize("is_repeated", [False, True])
def test_an_interrupted_run_resumes_to_the_same_bits(shell, monkeypatch, is_repeated):
    def interrupt(epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    command, train = f"{TRAIN} data/text.csv --epochs 3 -o", rf.speech.train
    with monkeypatch.context() as patch:
        patch.setattr(rf.speech, "train", lambda *a, **k: train(*a, callbacks=[interrupt], **k))
        status, _, err = shell.run(f"{command} model")
    assert status == 130 and "--resume" in err
    assert "cer" in shell.json("speech eval model.checkpoint data/text.csv --quiet")
    assert "add --resume" in shell.error(f"{command} model")
    resume = f"{command if is_repeated else 'speech train --quiet -o'} model --resume"
    assert "--holdout was 0.05, not 0.5" in shell.error(f"{resume} --holdout 0.5")
    assert "--sample-rate was 8000, not 4000" in shell.error(f"{resume} --sample-rate 4000")
    shell.output(resume)
    shell.output(f"{command} unbroken")
    files = shell.files()
    assert files["model"] == files["unbroken"] and "model.checkpoint" not in files


def test_help_needs_no_extra_and_a_command_names_it():
    code = (
        "import sys; sys.modules.update(soundfile=None, kaldi_native_io=None, sklearn=None)\n"
        "from rnnfast._cli import main\n"
        "print(main(['speech', 'train', '--help']), main(['speech', 'eval', 'a', 'b']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.endswith("0 2\n") and "pip install 'rnnfast[speech]'" in done.stderr


def test_a_real_command_transcribes_files_at_once_and_in_order(shell):
    write("broken.wav", "not audio")
    arguments = ["speech", "transcribe", "data/text", "data/audio", "broken.wav", "--beam=4"]
    done = subprocess.run(
        [sys.executable, "-m", "rnnfast", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "3"},
    )
    assert [line.split("\t")[1] for line in done.stdout.splitlines()] == TEXTS
    assert (done.returncode, "broken.wav: not audio" in done.stderr) == (2, True)
