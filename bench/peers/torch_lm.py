"""The job of support/lm_job.py with PEFT, fused AdamW and PyTorch's own linear_cross_entropy.

It serves the requests of step_server.py. "train N" times N steps, on the same rows each time.
"generate N" continues the first prompts by up to N tokens.
"""

import argparse
import json
import random
import resource
import sys
import time
from pathlib import Path

import peft
import torch
import transformers
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from support.lm_job import BATCH, LR, RANK, Row, read_rows

# Hugging Face's Trainer sorts so many batches together for `group_by_length`.
GROUPED_BATCHES = 50


def batches_of(rows: list[Row], count: int, grouped: bool) -> list[list[Row]]:
    """The first batch warms retape up, and is not timed on either side."""
    if not grouped:
        return [rows[k * BATCH : (k + 1) * BATCH] for k in range(1, count + 1)]
    ordered = sorted(rows[: GROUPED_BATCHES * BATCH], key=lambda row: len(row[0]))
    picks = [(2 * k + 1) * GROUPED_BATCHES // (2 * count) for k in range(count)]
    random.Random(0).shuffle(picks)
    return [ordered[k * BATCH : (k + 1) * BATCH] for k in picks]


def train(model: peft.PeftModel, batches: list[list[Row]], args: argparse.Namespace) -> int:
    parameters = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=LR, fused=True)
    decoder = model.get_base_model()
    for batch in batches:
        # Padding on the right needs no mask, which leaves attention its fastest kernel.
        ids = pad_sequence([torch.tensor(tokens) for tokens, _ in batch], batch_first=True)
        learnt = torch.zeros_like(ids, dtype=torch.bool)
        for k, (tokens, prompt) in enumerate(batch):
            learnt[k, prompt : len(tokens)] = True
        states = decoder.base_model(ids, use_cache=False).last_hidden_state
        functional.linear_cross_entropy(
            states[:, :-1][learnt[:, 1:]],
            decoder.lm_head.weight,
            ids[learnt],
            options=torch.nn.LinearCrossEntropyOptions() if args.chunked else None,
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
    return sum(len(tokens) for batch in batches for tokens, _ in batch)


def generate(model: transformers.PreTrainedModel, count: int, args: argparse.Namespace) -> int:
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model, padding_side="left")
    prompts = [json.loads(line)["prompt"] for line in args.data.read_text().splitlines()]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    whole = model.generate(**inputs, max_new_tokens=count, do_sample=False)
    return int(whole.size(1) - inputs["input_ids"].size(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("threads", type=int)
    for flag in ("--grouped", "--chunked", "--bf16", "--generate"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    dtype = torch.bfloat16 if args.bf16 else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype)
    if not args.generate:
        model = peft.get_peft_model(model, peft.LoraConfig(r=RANK, lora_alpha=RANK)).train()
        rows = read_rows(args.model, args.data)

    print("ready", flush=True)
    for request in sys.stdin:
        count = int(request.split()[1])
        start = time.perf_counter()
        if args.generate:
            tokens = generate(model, count, args)
        else:
            tokens = train(model, batches_of(rows, count, args.grouped), args)
        figures = {"seconds": time.perf_counter() - start, "tokens": tokens}
        figures["resident_bytes"] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps([[figures]]), flush=True)


if __name__ == "__main__":
    main()
