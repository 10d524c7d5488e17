"""check_tasks.py TRAIN_BERT [PART...]: train_bert's tasks and predictions on published models.

The parts are published, tokens, contrastive and exports; by default, all run. Needs
$RETAPE_TEST_DATA. The trainer downloads each model by its name, about 2.5 GB in all.
"""

import csv
import itertools
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import sentence_transformers
import seqeval.metrics
import torch
import transformers
from runs import Runs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
EPOCHS, BATCH, LR, WARMUP = 3, 32, 3e-4, 30
TEXTS = [
    "My card hasn't arrived, and I ordered it 2 weeks ago!",
    "Où est ma carte ? Die Größe stimmt nicht.",
    "Где моя карта? Πού είναι η κάρτα μου;",
    "我的卡还没到。カードが届きません。카드가 안 왔어요",
    "لم تصل بطاقتي. मेरा कार्ड नहीं आया। บัตรยังไม่มา",
    "Thanks 👍🏽 👨‍👩‍👧 🇪🇺 ½ ﬁne",
]


class TaskRuns(Runs):
    def predict(self, name, *flags):
        command = [self.program, "--output", self.work / name, *flags]
        subprocess.run([str(part) for part in command], check=True, stdout=subprocess.DEVNULL)
        with (self.work / name / "predictions.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]

    def write(self, name, rows):
        (self.work / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return self.work / name

    def banking(self, split):
        with (self.data / "banking77" / f"{split}.csv").open(newline="", encoding="utf-8") as file:
            return [(row["text"], row["category"]) for row in csv.DictReader(file)]

    def sentences(self, split):
        result = [([], [])]
        for line in (self.data / "wnut17" / f"{split}.conll").read_text().split("\n"):
            if line.strip():
                for column, field in zip(result[-1], line.split("\t"), strict=True):
                    column.append(field)
            elif result[-1][0]:
                result.append(([], []))
        return [sentence for sentence in result if sentence[0]]

    def check_close(self, name, ours, theirs):
        error = np.abs(np.array(ours) - np.array(theirs)).max()
        self.check(error <= 1e-4, f"{name}: the largest difference is {error:.1e}")


def in_batches(rows):
    return [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]


def word_logits(model, tokenizer, sentences):
    """The logits at the first token of each word, for all sentences together."""
    # As in retape, the unknown token stands in for a word that the normalizer removes.
    sentences = [
        [w if tokenizer.tokenize(w) else tokenizer.unk_token for w in s] for s in sentences
    ]
    inputs = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
    places = [
        (row, inputs.word_to_tokens(row, word).start)
        for row, words in enumerate(sentences)
        for word in range(len(words))
    ]
    return model(**inputs).logits[tuple(torch.tensor(places).T)]


@torch.no_grad()
def tags_of(model, tokenizer, sentences):
    model.eval()
    logits = torch.cat([word_logits(model, tokenizer, part) for part in in_batches(sentences)])
    ids = iter(logits.argmax(-1).tolist())
    return [[model.config.id2label[next(ids)] for _ in words] for words in sentences]


def load(kind, name):
    return kind.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)


@torch.no_grad()
def published(runs):
    name = "dslim/bert-base-NER"
    sentences = [words for words, _ in runs.sentences("dev")[:300]]
    table = runs.write("words.jsonl", [{"tokens": words} for words in sentences])
    ours = [line["tags"] for line in runs.predict("ner", "--model", name, "--predict", table)]
    theirs = tags_of(*load(transformers.AutoModelForTokenClassification, name), sentences)
    runs.check(ours == theirs, f"{name}: the same tags for {sum(map(len, ours))} words")

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    texts = [text for text, _ in runs.banking("test")[::15]]
    pairs = [{"text1": a, "text2": b} for a, b in itertools.pairwise(texts)]
    lines = runs.predict("rank", "--model", name, "--predict", runs.write("pairs.jsonl", pairs))
    model, tokenizer = load(transformers.AutoModelForSequenceClassification, name)
    logits = model(**tokenizer(texts[:-1], texts[1:], padding=True, return_tensors="pt")).logits
    runs.check_close(name, [line["value"] for line in lines], logits[:, 0])

    table = runs.write("texts.jsonl", [{"text": text} for text in TEXTS])
    for name in (
        "distilbert/distilbert-base-uncased",
        "FacebookAI/xlm-roberta-base",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ):
        lines = runs.predict("embed", "--model", name, "--task", "siamese", "--predict", table)
        model, tokenizer = load(transformers.AutoModel, name)
        means = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in TEXTS]
        runs.check_close(name, [line["embedding"] for line in lines], torch.stack(means))

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    lines = runs.predict("classify", "--model", name, "--predict", table)
    model, tokenizer = load(transformers.AutoModelForSequenceClassification, name)
    scores = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.softmax(-1)
    theirs = [row[model.config.label2id[x["label"]]] for row, x in zip(scores, lines, strict=True)]
    runs.check_close(name, [line["score"] for line in lines], theirs)


def tagger_from_pytorch(sentences):
    torch.manual_seed(0)
    names = sorted({tag for _, tags in sentences for tag in tags})
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        MINILM, id2label=dict(enumerate(names))
    ).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=LR, weight_decay=0, fused=True)
    steps = EPOCHS * len(in_batches(sentences))
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, WARMUP, steps)
    for epoch in range(EPOCHS):
        for batch in in_batches(random.Random(epoch).sample(sentences, len(sentences))):
            logits = word_logits(model, tokenizer, [words for words, _ in batch])
            targets = torch.tensor([names.index(tag) for _, tags in batch for tag in tags])
            torch.nn.functional.cross_entropy(logits, targets).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return model, tokenizer


def tokens(runs):
    train, dev = (runs.data / "wnut17" / f"{split}.conll" for split in ("train", "dev"))
    logged = runs.train(
        "tokens",
        *("--model", MINILM, "--task", "tokens", "--train-data", train, "--val-data", dev),
        *("--epochs", EPOCHS, "--batch-size", BATCH, "--lr", LR, "--warmup", WARMUP),
        *("--schedule", "linear", "--weight-decay", 0, "--clip-grad-norm", 1),
    )[-1]["val_f1"]
    export = runs.work / "tokens" / "model"
    ours = [line["tags"] for line in runs.predict("tagged", "--model", export, "--predict", dev)]
    words, truth = map(list, zip(*runs.sentences("dev"), strict=True))
    counted = seqeval.metrics.f1_score(truth, ours)
    runs.check(abs(logged - counted) < 1e-9, f"tokens: F1 {logged:.6f}, by seqeval {counted:.6f}")
    model = runs.load_model("tokens", transformers.AutoModelForTokenClassification)
    same = tags_of(model, transformers.AutoTokenizer.from_pretrained(export), words) == ours
    runs.check(same, "tokens: the export gives the same tags in transformers")
    peer = tags_of(*tagger_from_pytorch(runs.sentences("train")), words)
    theirs = seqeval.metrics.f1_score(truth, peer)
    runs.check(abs(logged - theirs) <= 0.02, f"tokens: F1 {logged:.2%}, PyTorch {theirs:.2%}")


def contrastive(runs):
    """A pair is two texts of one intent. The test set has one pair for each of the 77."""
    tables = {}
    for split, count in ("train", 26), ("test", 1):
        by_intent = {}
        for text, intent in runs.banking(split):
            by_intent.setdefault(intent, []).append(text)
        generator = random.Random(0)
        drawn = [generator.sample(texts, 2) for texts in by_intent.values() for _ in range(count)]
        tables[split] = runs.write(f"{split}.jsonl", [{"text1": a, "text2": b} for a, b in drawn])
    task = ("--model", MINILM, "--task", "contrastive", "--val-data", tables["test"])
    before = runs.train("before", *task)[-1]["val_recall_at_1"]
    after = runs.train("after", *task, "--train-data", tables["train"])[-1]["val_recall_at_1"]
    runs.check(after > before, f"contrastive: recall at 1 goes from {before:.1%} to {after:.1%}")
    export = runs.work / "after" / "model"
    table = runs.write("texts.jsonl", [{"text": text} for text in TEXTS])
    lines = runs.predict("embedded", "--model", export, "--predict", table)
    theirs = sentence_transformers.SentenceTransformer(str(export)).encode(TEXTS)
    runs.check_close("contrastive's export", [line["embedding"] for line in lines], theirs)


@torch.no_grad()
def exports(runs):
    texts = [text for text, _ in runs.banking("train")[::20]]
    for task, label_of in (
        ("regress", lambda text: 1000 + 10 * len(text)),
        ("multilabel", lambda text: [word for word in ("my", "I", "?") if word in text]),
    ):
        table = runs.write(f"{task}.jsonl", [{"text": t, "label": label_of(t)} for t in texts])
        data = ("--train-data", table, "--predict", table)
        lines = runs.predict(task, "--model", MINILM, "--task", task, *data)[:BATCH]
        model = runs.load_model(task, transformers.AutoModelForSequenceClassification)
        tokenizer = transformers.AutoTokenizer.from_pretrained(runs.work / task / "model")
        logits = model(**tokenizer(texts[:BATCH], padding=True, return_tensors="pt")).logits
        if task == "regress":
            ours = np.array([line["value"] for line in lines])
            runs.check_close("regress's export, as a ratio", ours / logits[:, 0].numpy(), 1)
        else:
            names = model.config.id2label
            theirs = [[names[k] for k in names if row[k] > 0] for row in logits]
            same = theirs == [line["labels"] for line in lines]
            runs.check(
                same and model.config.problem_type == "multi_label_classification",
                "multilabel's export gives the same labels in transformers",
            )


def main():
    parts = {part.__name__: part for part in (published, tokens, contrastive, exports)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as work:
        runs = TaskRuns(sys.argv[1], Path(work))
        for name in sys.argv[2:] or parts:
            parts[name](runs)
    sys.exit(0 if runs.passed else 1)


if __name__ == "__main__":
    main()
