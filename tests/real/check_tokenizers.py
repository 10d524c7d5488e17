"""check_tokenizers.py TOKENIZE [PART...]: compares retape's tokenizer with the tokenizers package.

TOKENIZE is the program built from tokenize.cpp. The parts are models, components, long and speed;
by default, all run. Needs tokenizers, huggingface_hub and $RETAPE_TEST_DATA. Exits with 1 if any
ids, type ids or decoded texts differ, but for the limit on new code points in docs/tokenizers.md.
"""

import csv
import json
import os
import pathlib
import random
import shutil
import subprocess
import sys
import tempfile
import time

os.environ["TOKENIZERS_PARALLELISM"] = "false"
sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "fixtures"))

import huggingface_hub
import make_tokenizers as tiny
import tokenizers

MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
CODE_POINTS = [chr(c) for c in range(0x110000) if not 0xD800 <= c < 0xE000]
# The other planes are empty or for private use.
USED_PLANES = [c for c in CODE_POINTS if c < "\U00034000" or "\U000e0000" <= c < "\U000e1000"]


class Pair:
    """One tokenizer.json, in both implementations."""

    failed = False

    def __init__(self, name, path):
        self.name = name
        self.command = [sys.argv[1], str(path)]
        self.peer = tokenizers.Tokenizer.from_file(str(path))
        self.peer.no_padding()

    def run(self, requests, *flags):
        lines = "".join(map(tiny.compact, requests)).encode()
        done = subprocess.run([*self.command, *flags], input=lines, stdout=subprocess.PIPE)
        done.check_returncode()
        return done.stdout.splitlines()

    def differing(self, requests):
        answers = zip(requests, self.run(requests), strict=True)
        return [one for one, ours in answers if json.loads(ours) != tiny.answer(self.peer, one)]

    def report(self, what, total, wrong):
        print(f"{self.name}: {what}: {len(wrong)} of {total} differ", flush=True)
        for example in wrong[:3]:
            print("  ", ascii(example)[:300])
        Pair.failed |= bool(wrong)

    def compare(self, what, requests):
        self.report(what, len(requests), self.differing(requests))

    def sweep(self, chars, context, needs_new_icu=False):
        """Tries the characters many at a time, and one by one where that shows a difference."""
        groups = [chars[i : i + 128] for i in range(0, len(chars), 128)]
        by_text = {"".join(map(context.format, group)): group for group in groups}
        wrong = []
        suspects = [by_text[one["text"]] for one in self.differing(tiny.texts(*by_text))]
        alone = {context.format(c): c for group in suspects for c in group}
        found = {alone[one["text"]] for one in self.differing(tiny.texts(*alone))}
        for group in suspects:
            wrong += [c for c in group if c in found] or ["".join(group)]
        if needs_new_icu:
            count, wrong = len(wrong), known_to_icu(wrong)
            print(f"{self.name}: {count - len(wrong)} code points that are newer than ICU differ")
        self.report("code points", len(chars), wrong)


def model(name):
    """Under another name, the file is read without the settings beside it."""
    alone = pathlib.Path(SCRATCH.name) / f"{pathlib.Path(name).name}.json"
    shutil.copyfile(huggingface_hub.hf_hub_download(name, "tokenizer.json"), alone)
    return Pair(name, alone)


def variant(name, folder, sections):
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=SCRATCH.name, delete=False) as file:
        json.dump(tiny.read_folder(folder) | sections, file)
    return Pair(name, file.name)


def corpora():
    data = pathlib.Path(os.environ["RETAPE_TEST_DATA"])
    banking, wiki = [], []
    for name in ["train.csv", "test.csv"]:
        with (data / "banking77" / name).open(newline="", encoding="utf-8") as file:
            banking += [row["text"] for row in csv.DictReader(file)]
    for name in ["valid.txt", "test.txt"]:
        wiki += (data / "wikitext2" / name).read_text(encoding="utf-8").splitlines(keepends=True)
    return {"banking77": tiny.texts(*banking), "wikitext2": tiny.texts(*wiki)}


def known_to_icu(texts):
    """Those of the texts that have more than a code point that ICU takes for unassigned."""
    remove = tiny.step("Replace", pattern={"Regex": r"\A\p{Cn}\z"}, content="")
    answers = variant("", "roberta", {"normalizer": remove}).run(tiny.texts(*texts))
    return [text for text, ours in zip(texts, answers, strict=True) if json.loads(ours)["decoded"]]


def random_requests(count, blocks):
    """Texts of words, special tokens and characters from `blocks`; some paired, some cut."""
    rng = random.Random(0)
    words = " ".join(tiny.SENTENCES).split() + [token for token, *_ in tiny.ADDED]
    words += (
        "[MASK] [SEP] <mask> <s> </s> <|endoftext|> 's 'll 'S ' - -- ## . < > \u2581 2024".split()
    )
    spaces = [" "] * 6 + ["  ", "\n", "\r\n", "\t", "\xa0", "\x85", "\u2003", "\u3000"]

    def piece():
        kind = rng.random()
        if kind < 0.6:
            return rng.choice(words if kind < 0.3 else spaces)
        block = rng.choice(blocks)
        return "".join(rng.choices(block, k=rng.randint(1, 3)))

    def text():
        return "".join(piece() for _ in range(rng.randint(0, 16)))

    requests = []
    for _ in range(count):
        request = {"text": text(), "special": rng.random() < 0.8}
        if rng.random() < 0.3:
            request["pair"] = text()
        if rng.random() < 0.3:
            request["max_length"] = rng.randint(5, 40)
        requests.append(request)
    return requests


# ASCII, Latin, marks, Greek to Arabic, Indic, Jamo, symbols, kana, ideographs, Hangul, emoji.
SCRIPTS = [
    [chr(c) for c in range(int(first, 16), int(last, 16))]
    for block in (
        "0-80 80-250 300-370 300-330 370-700 900-c00 1100-1200 1e00-2200 3000-3100 4e00-5000 "
        "ac00-ad00 fb00-10000 1f300-1f700"
    ).split()
    for first, last in [block.split("-")]
]


def check_models():
    texts = corpora()
    texts["accents, CJK and emoji"] = tiny.WHOLE_CASES + tiny.texts(*tiny.SENTENCES)
    texts["random texts"] = random_requests(10000, [*SCRIPTS, USED_PLANES])
    for pair in map(model, MODELS):
        for what, requests in texts.items():
            pair.compare(what, requests)
        pair.sweep(CODE_POINTS, "a{0}a ")


def check_components():
    """A real vocabulary hides most characters behind [UNK]. These tokenizers show every byte."""
    requests = random_requests(1500, SCRIPTS)
    for name, (group, sections) in tiny.VARIANTS.items():
        pair = variant(name, tiny.folder_of(group), sections)
        pair.compare("random texts", requests)
        if group == "unicode":
            # The marks on both sides show the character's combining class.
            context = "a\u0345{0}\u0334" if name.startswith("NF") else "a{0}a"
            pair.sweep(USED_PLANES, context, needs_new_icu=name == "Whitespace")
    # CLIP's suffix shows where words end.
    pair = variant("ByteLevel", "clip", {"normalizer": None, "pre_tokenizer": tiny.byte_level()})
    pair.compare("random texts", requests)
    pair.sweep(USED_PLANES, "a{0}1{0}.")
    for name in ["clip", "llama"]:
        pair = variant(name, name, {})
        for what, texts in (corpora() | {"random texts": requests}).items():
            pair.compare(what, texts)
        pair.sweep(USED_PLANES, "a{0}1{0}.", needs_new_icu=name == "clip")


def check_long():
    texts = {
        "a word of 10 MB": "information" * 909091,
        "a million spaces": " " * 10**6 + "a",
        "a million marks": "a" + "\u0301\u0316" * 500000,
    }
    for pair in [model(MODELS[0]), model(MODELS[2]), variant("llama", "llama", {})]:
        for what, text in texts.items():
            pair.compare(what, tiny.texts(text))
            print(f"  in {float(pair.run(tiny.texts(text), '--time')[0]):.2f} s")
    pair = variant("clip", "clip", {})
    for what, text in texts.items():
        print(f"clip: {what}: {float(pair.run(tiny.texts(text), '--time')[0]):.2f} s")


def check_speed():
    """CPU seconds on one thread, the best of three. The package's fastest call skips offsets."""
    for pair in [model(MODELS[0]), model(MODELS[2]), variant("clip", "clip", {})]:
        for what, requests in corpora().items():
            texts = [request["text"] for request in requests]
            ours, theirs = [], []
            for _ in range(3):
                ours.append(float(pair.run(requests, "--time")[0]))
                start = time.process_time()
                pair.peer.encode_batch_fast(texts)
                theirs.append(time.process_time() - start)
            megabytes = len("".join(texts).encode()) / 1e6
            print(
                f"{pair.name}: {what}: {megabytes / min(ours):.1f} MB/s against "
                f"{megabytes / min(theirs):.1f}, {min(theirs) / min(ours):.1f} times as fast"
            )


PARTS = {
    "models": check_models,
    "components": check_components,
    "long": check_long,
    "speed": check_speed,
}
SCRATCH = tempfile.TemporaryDirectory()

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(__doc__)
    if "RETAPE_TEST_DATA" not in os.environ:
        sys.exit("Set RETAPE_TEST_DATA to the folder that has banking77/ and wikitext2/.")
    print("tokenizers", tokenizers.__version__)
    with SCRATCH:
        for part in sys.argv[2:] or PARTS:
            PARTS[part]()
    sys.exit(Pair.failed)
