"""check_training.py TRAIN_BERT [PART...]: fine-tunes all-MiniLM-L6-v2, and checks what comes out.

The parts are classify, siamese and mlm; by default, all run. Needs $RETAPE_TEST_DATA.
"""

import csv
import random
import sys
import tempfile
import time
from pathlib import Path

import huggingface_hub
import numpy as np
import scipy.stats
import torch
import transformers
from runs import TWO_RANKS, Runs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
EPOCHS, BATCH, LR, WARMUP, DECAY, MAX_LENGTH = 2, 32, 3e-4, 60, 0.01, 64


class BertRuns(Runs):
    def __init__(self, program, work):
        super().__init__(program, work)
        self.model = huggingface_hub.snapshot_download(
            MINILM, allow_patterns=["*.json", "vocab.txt", "model.safetensors"]
        )

    def train(self, name, *flags, launcher=()):
        return super().train(name, "--model", self.model, *flags, launcher=launcher)

    def load_export(self, name, kind):
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.work / name / "model")
        return self.load_model(name, kind), tokenizer

    def check_events(self, name, records):
        events = EventAccumulator(str(self.work / name / "tensorboard"), {"scalars": 0}).Reload()
        found = {
            (tag, event.step): event.value
            for tag in events.Tags()["scalars"]
            for event in events.Scalars(tag)
        }
        wanted = {
            (tag, record["step"]): np.float32(value)
            for record in records
            for tag, value in record.items()
            if tag != "step"
        }
        self.check(found == wanted, f"{name}: TensorBoard reads {len(wanted)} scalars as written")

    def banking(self, split):
        with (self.data / "banking77" / f"{split}.csv").open(newline="", encoding="utf-8") as file:
            return [(row["text"], row["category"]) for row in csv.DictReader(file)]

    def write_table(self, name, header, rows):
        with (self.work / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return self.work / name


def encode(tokenizer, texts):
    return tokenizer(
        list(texts), padding=True, truncation=True, max_length=MAX_LENGTH, return_tensors="pt"
    )


def in_batches(rows):
    return [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]


@torch.no_grad()
def predict(model, tokenizer, texts):
    model.eval()
    logits = torch.cat([model(**encode(tokenizer, part)).logits for part in in_batches(texts)])
    return [model.config.id2label[best] for best in logits.argmax(-1).tolist()]


def train_in_pytorch(folder, tokenizer, rows):
    torch.manual_seed(0)
    labels = sorted({label for _, label in rows})
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, id2label=dict(enumerate(labels))
    ).train()
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": DECAY},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=LR, fused=True)
    steps = EPOCHS * len(in_batches(rows))
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, WARMUP, steps)
    for epoch in range(EPOCHS):
        for batch in in_batches(random.Random(epoch).sample(rows, len(rows))):
            texts, names = zip(*batch, strict=True)
            targets = torch.tensor([labels.index(name) for name in names])
            model(**encode(tokenizer, texts), labels=targets).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return model


def classify(runs):
    banking = runs.data / "banking77"
    records = runs.train(
        "classify",
        *("--train-data", banking / "train.csv", "--val-data", banking / "test.csv"),
        *("--label-column", "category", "--max-length", MAX_LENGTH, "--epochs", EPOCHS),
        *("--batch-size", BATCH, "--lr", LR, "--warmup", WARMUP, "--schedule", "linear"),
        *("--weight-decay", DECAY, "--clip-grad-norm", 1),
    )
    runs.check_events("classify", records)
    texts, truth = zip(*runs.banking("test"), strict=True)

    # With transformers' predictions as the labels, the accuracy is the share that agree.
    exported = runs.load_export("classify", transformers.AutoModelForSequenceClassification)
    rows = zip(texts, predict(*exported, texts), strict=True)
    agreement = runs.train(
        "agreement",
        *("--model", runs.work / "classify" / "model", "--max-length", MAX_LENGTH),
        *("--val-data", runs.write_table("predicted.csv", ["text", "label"], rows)),
    )[-1]["val_accuracy"]
    runs.check(
        agreement == 1,
        f"classify: {agreement * len(texts):.0f} of {len(texts)} predictions agree in transformers",
    )

    tokenizer = transformers.AutoTokenizer.from_pretrained(runs.model)
    start = time.perf_counter()
    peer = train_in_pytorch(runs.model, tokenizer, runs.banking("train"))
    seconds = time.perf_counter() - start
    theirs = np.mean(np.array(predict(peer, tokenizer, texts)) == np.array(truth))
    ours = records[-1]["val_accuracy"]
    runs.check(
        abs(ours - theirs) <= 0.01,
        f"classify: accuracy {ours:.2%}, PyTorch {theirs:.2%}; training took "
        f"{sum(record.get('step_seconds', 0) for record in records):.0f} s and {seconds:.0f} s",
    )


def draw_pairs(rows, count):
    """Every other pair has one intent, and the label 1."""
    generator = random.Random(0)
    pairs = []
    for number in range(count):
        text, intent = generator.choice(rows)
        alike = number % 2 == 0
        others = [other for other, name in rows if (name == intent) == alike and other != text]
        pairs.append((text, generator.choice(others), int(alike)))
    return pairs


@torch.no_grad()
def embed(model, tokenizer, texts):
    means = []
    for part in in_batches(texts):
        inputs = encode(tokenizer, part)
        mask = inputs["attention_mask"].unsqueeze(-1)
        means.append((model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1))
    return torch.cat(means)


def before_and_after(runs, task, train_data, *flags):
    before = runs.train(f"{task}-before", "--task", task, *flags)[-1]
    records = runs.train(
        task,
        *("--task", task, "--train-data", train_data, "--grad-checkpointing", *flags),
        launcher=TWO_RANKS,
    )
    runs.check_events(task, records)
    return before, records[-1]


def siamese(runs):
    header = ["text1", "text2", "label"]
    pairs = draw_pairs(runs.banking("test"), 1000)
    before, after = before_and_after(
        runs,
        "siamese",
        runs.write_table("train.csv", header, draw_pairs(runs.banking("train"), 2048)),
        *("--val-data", runs.write_table("val.csv", header, pairs)),
        *("--batch-size", 16, "--lr", 5e-5, "--schedule", "linear", "--max-length", MAX_LENGTH),
    )
    runs.check(
        after["val_spearman"] > before["val_spearman"] and after["val_loss"] < before["val_loss"],
        f"siamese: Spearman {before['val_spearman']:.4f} to {after['val_spearman']:.4f}, "
        f"loss {before['val_loss']:.4f} to {after['val_loss']:.4f}",
    )
    exported = runs.load_export("siamese", transformers.AutoModel)
    first, second, labels = zip(*pairs, strict=True)
    cosines = torch.cosine_similarity(embed(*exported, first), embed(*exported, second))
    theirs = scipy.stats.spearmanr(cosines, labels).statistic
    runs.check(
        abs(theirs - after["val_spearman"]) < 1e-4,
        f"siamese: Spearman {theirs:.4f} from transformers and SciPy",
    )


def mlm(runs):
    wikitext = runs.data / "wikitext2"
    held_out = (wikitext / "test.txt").read_text(encoding="utf-8").splitlines(keepends=True)[:500]
    (runs.work / "val.txt").write_text("".join(held_out), encoding="utf-8")
    before, after = before_and_after(
        runs,
        "mlm",
        wikitext / "valid.txt",
        *("--val-data", runs.work / "val.txt", "--batch-size", 8, "--max-steps", 60),
        *("--lr", 5e-4, "--warmup", 6, "--schedule", "linear", "--clip-grad-norm", 1),
    )
    runs.check(
        after["val_loss"] < before["val_loss"] and after["val_accuracy"] > before["val_accuracy"],
        f"mlm: loss {before['val_loss']:.2f} to {after['val_loss']:.2f}, "
        f"accuracy {before['val_accuracy']:.1%} to {after['val_accuracy']:.1%}",
    )
    runs.load_export("mlm", transformers.AutoModelForMaskedLM)


def main():
    parts = {part.__name__: part for part in (classify, siamese, mlm)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as work:
        runs = BertRuns(Path(sys.argv[1]).resolve(), Path(work))
        for name in sys.argv[2:] or parts:
            parts[name](runs)
    sys.exit(0 if runs.passed else 1)


if __name__ == "__main__":
    main()
