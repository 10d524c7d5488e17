"""check_tokenizer_folders.py TOKENIZE: compares retape's reading of folders with AutoTokenizer's.

TOKENIZE is the program built from tokenize.cpp. It tries published folders, and tiny ones with
seeded mixes of the fixture's edits. Each folder must give transformers' ids, type ids and decoded
texts, and so must its export. A mix may be refused instead. Needs $RETAPE_TEST_DATA.
"""

import collections
import contextlib
import json
import pathlib
import random
import subprocess
import sys
import tempfile

import check_tokenizers as texts
import huggingface_hub
import make_tokenizer_folders as folders
import make_tokenizers as tiny
import transformers

MIXES = 400  # of each kind
# The first two have a Unigram model, and the last has a vocab.txt and no tokenizer.json.
MORE_MODELS = [
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "dslim/bert-base-NER",
]


def peer_answers(folder, requests):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [folders.answer(tokenizer, request) for request in requests]


def outcome(folder, requests):
    with tempfile.TemporaryDirectory() as export:
        lines = "".join(map(tiny.compact, requests))
        command = [sys.argv[1], folder, "--export", export]
        done = subprocess.run(command, input=lines, capture_output=True, text=True)
        if done.returncode == 1:
            return "refused"
        done.check_returncode()
        ours = [json.loads(line) for line in done.stdout.split("\n")[:-1]]
        if peer_answers(folder, requests) != ours:
            return "differs"
        # The export's model may be of another type than the tokenizer's.
        (pathlib.Path(export) / folders.MODEL).write_text('{"model_type": "roberta"}')
        return "same" if peer_answers(export, requests) == ours else "export differs"


def download(name):
    for file in [folders.MAP, folders.ADDED, folders.FILE, "vocab.txt"]:
        with contextlib.suppress(huggingface_hub.errors.EntryNotFoundError):
            huggingface_hub.hf_hub_download(name, file)
    huggingface_hub.hf_hub_download(name, folders.MODEL)
    return pathlib.Path(huggingface_hub.hf_hub_download(name, folders.CONFIG)).parent


def check_published():
    requests = texts.corpora()["banking77"][-3080:] + texts.random_requests(2000, texts.SCRIPTS)
    right = True
    for name in texts.MODELS + MORE_MODELS:
        result = outcome(download(name), requests)
        print(f"{name}: {len(requests)} texts: {result}", flush=True)
        right &= result == "same"
    return right


def check_mixes():
    rng = random.Random(0)
    requests = folders.REQUESTS + texts.random_requests(20, texts.SCRIPTS)
    right = True
    for name, kind in folders.kinds().items():
        edits = [edit for edit, refused in folders.edits(kind) if not refused]
        counts = collections.Counter()
        for _ in range(MIXES):
            mix = rng.sample(edits, rng.randint(2, 5))
            with tempfile.TemporaryDirectory() as folder:
                folders.write_folder(folder, kind, *mix)
                # With no settings at all, retape gives the type ids of the tokenizers package.
                if not any(pathlib.Path(folder).glob("*config.json")):
                    folders.write_folder(folder, kind, *mix, {folders.CONFIG: {}})
                result = outcome(folder, requests)
            counts[result] += 1
            if "differs" in result:
                print(f"  {result}: {json.dumps(mix)}")
        print(f"{name}: {dict(counts)}", flush=True)
        right &= counts["same"] + counts["refused"] == MIXES and counts["same"] > MIXES * 0.8
    return right


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    transformers.logging.set_verbosity_error()
    sys.exit(not all([check_mixes(), check_published()]))
