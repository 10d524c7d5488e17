"""Compares published decoders with transformers, and LoRA on GSM8K with PEFT."""

import json
import subprocess
from pathlib import Path

import huggingface_hub
import peft
import safetensors.torch
import torch
import transformers
from runs import check_with

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = "config generation_config tokenizer tokenizer_config".split()
COLUMNS = ["--prompt-column", "question", "--completion-column", "answer"]
STEPS, BATCH, LR = 30, 4, 1e-3
HELD_OUT = 100


def download(runs, name):
    folder = runs.work / name.partition("/")[2]
    for file in [*(f"{stem}.json" for stem in FILES), "model.safetensors"]:
        huggingface_hub.hf_hub_download(name, file, local_dir=folder)
    return folder


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def problems(runs, split, count):
    lines = (runs.data / f"gsm8k/{split}.jsonl").read_text().splitlines()[:count]
    path = runs.work / f"{split}-{count}.jsonl"
    path.write_text("\n".join(lines))
    return path, [json.loads(line) for line in lines]


@torch.no_grad()
def check_model(runs, kind, folder):
    model, tokenizer = load(folder), transformers.AutoTokenizer.from_pretrained(folder)
    text = (runs.data / "wikitext2/valid.txt").read_text()[:8000]
    ids = tokenizer(text, return_tensors="pt")["input_ids"][:, :1000]
    work = runs.work / kind
    work.mkdir(exist_ok=True)
    safetensors.torch.save_file({"input_ids": ids.contiguous()}, work / "inputs.safetensors")
    subprocess.run([Path(runs.program).with_name("real_forward"), kind, folder, work], check=True)
    ours = safetensors.torch.load_file(work / "outputs.safetensors")["logits"]
    for name, theirs in ("published", model), ("exported", load(work / "export")):
        logits = theirs(ids).logits
        error = (ours - logits).abs().max()
        share = error / logits.abs().max()
        runs.check(share < 1e-4, f"{kind}, {name}: logits differ by {error:.1e}, or {share:.1e}")

    rows = problems(runs, "test", 8)[1]
    prompts = [f"Question: {row['question']}\nAnswer:" for row in rows]
    table = work / "prompts.jsonl"
    table.write_text("\n".join(json.dumps({"prompt": prompt}) for prompt in prompts))
    runs.train(f"{kind}-greedy", "--model", folder, "--predict", table, "--max-new-tokens", 48)
    lines = (runs.work / f"{kind}-greedy/predictions.jsonl").read_text().splitlines()
    same = 0
    for prompt, line in zip(prompts, lines, strict=True):
        inputs = tokenizer(prompt, return_tensors="pt")
        new = model.generate(**inputs, max_new_tokens=48)[0, inputs["input_ids"].size(1) :]
        same += tokenizer.decode(new, skip_special_tokens=True) == json.loads(line)["completion"]
    runs.check(same == len(prompts), f"{kind}: {same} of {len(prompts)} greedy texts are identical")


def summed_loss(model, tokenizer, row):
    """Returns the loss of a row's answer, and its number of tokens."""
    ids = [*tokenizer(row["question"] + row["answer"])["input_ids"], tokenizer.eos_token_id]
    prompt = len(tokenizer(row["question"])["input_ids"])
    count = len(ids) - prompt
    logits = model(torch.tensor([ids[:-1]]), logits_to_keep=count, use_cache=False).logits[0]
    answer = torch.tensor(ids[prompt:])
    return torch.nn.functional.cross_entropy(logits, answer, reduction="sum"), count


@torch.no_grad()
def held_out_loss(model, tokenizer, rows):
    losses, counts = zip(*(summed_loss(model.eval(), tokenizer, row) for row in rows), strict=True)
    return float(sum(losses) / sum(counts))


def check_lora(runs, folder):
    train, train_rows = problems(runs, "train", STEPS * BATCH)
    val, val_rows = problems(runs, "test", HELD_OUT)
    flags = ["--train-data", train, "--val-data", val, *COLUMNS, "--lora-rank", 8, "--no-shuffle"]
    lines = runs.train("lora", "--model", folder, *flags, "--batch-size", BATCH, "--lr", LR)
    ours = lines[-1]["val_loss"]

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(
        runs.work / "lora/adapter", dtype=torch.float32
    )
    loss = held_out_loss(adapted, tokenizer, val_rows)
    runs.check(abs(loss - ours) < 1e-4, f"our adapter's loss: {ours:.6f}, in PEFT {loss:.6f}")

    torch.manual_seed(0)
    model = peft.get_peft_model(load(folder), peft.LoraConfig(r=8, lora_alpha=8)).train()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=LR)
    for step in range(STEPS):
        batch = train_rows[step * BATCH : (step + 1) * BATCH]
        losses, counts = zip(*(summed_loss(model, tokenizer, row) for row in batch), strict=True)
        (sum(losses) / sum(counts)).backward()
        optimizer.step()
        optimizer.zero_grad()
    theirs = held_out_loss(model, tokenizer, val_rows)
    runs.check(abs(ours / theirs - 1) < 0.01, f"held-out loss {ours:.4f}; PEFT's {theirs:.4f}")

    model.save_pretrained(runs.work / "peft")
    flags = ["--model", folder, "--val-data", val, *COLUMNS]
    [line] = runs.train("theirs", *flags, "--adapter", runs.work / "peft")
    loss = line["val_loss"]
    runs.check(abs(loss - theirs) < 1e-4, f"PEFT's adapter's loss: {theirs:.6f}, here {loss:.6f}")
    [line] = runs.train("before", *flags)
    runs.check(ours < 0.95 * line["val_loss"], f"before training: {line['val_loss']:.4f}")


def check(runs):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    smol = download(runs, SMOL)
    check_model(runs, "llama", smol)
    check_model(runs, "gpt2", download(runs, "openai-community/gpt2"))
    check_lora(runs, smol)


if __name__ == "__main__":
    check_with(check)
