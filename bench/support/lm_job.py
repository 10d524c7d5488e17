"""The job of compare_lm.py: LoRA on GSM8K's answers, in the file's order."""

import json
from pathlib import Path

import transformers

BATCH = 8
RANK = 8
LR = 1e-3
COLUMNS = ["--prompt-column", "question", "--completion-column", "answer"]

Row = tuple[list[int], int]  # its tokens, and how many of them are the prompt's


def read_rows(model: Path, data: Path) -> list[Row]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    rows = []
    for line in map(json.loads, data.read_text().splitlines()):
        ids = tokenizer(line["question"] + line["answer"])["input_ids"]
        rows.append(([*ids, tokenizer.eos_token_id], len(tokenizer(line["question"])["input_ids"])))
    return rows
