"""Compares retape with transformers on published models: check_models.py PATH_TO_forward

It downloads them, about 1.4 GB. Each line gives the largest difference of an output, relative to
that output's largest value: against the published model, and against retape's export as
transformers loads it. The exit status is 1 if one exceeds 1e-4 or an export's keys do not fit.
"""

import pathlib
import subprocess
import sys
import tempfile

import huggingface_hub
import safetensors.torch
import torch
import transformers

TOLERANCE = 1e-4
BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VIT = "google/vit-base-patch16-224"
DINOV2 = "facebook/dinov2-small"
CLASSES = {
    "encoder": transformers.AutoModel,
    "classifier": transformers.AutoModelForSequenceClassification,
    "masked_lm": transformers.AutoModelForMaskedLM,
    "vit_encoder": transformers.AutoModel,
    "vit_classifier": transformers.AutoModelForImageClassification,
}
# The model, its kind, a change before the export, and the outputs that the published weights fix.
CASES = [
    (BERT, "encoder", "", ["last_hidden_state", "pooler_output"]),
    (BERT, "masked_lm", "", ["logits"]),
    (BERT, "classifier", "lora", []),
    (ROBERTA, "encoder", "", ["last_hidden_state"]),
    (ROBERTA, "masked_lm", "", ["logits"]),
    (ROBERTA, "classifier", "", []),
    (MINILM, "encoder", "", ["last_hidden_state", "pooler_output"]),
    (MINILM, "encoder", "lora", []),
    (VIT, "vit_encoder", "", ["last_hidden_state"]),
    (VIT, "vit_classifier", "", ["logits"]),
    (VIT, "vit_classifier", "resize", ["logits"]),
    (DINOV2, "vit_encoder", "", ["last_hidden_state"]),
]
FIRST = ["My card has not arrived, and I ordered it two weeks ago.", "Thanks!"]
SECOND = ["Where is it?", "That was quick."]


def inputs_for(model, change):
    if model in (VIT, DINOV2):
        torch.manual_seed(0)
        size = (160, 256) if change == "resize" else (224, 224)
        return {"pixel_values": torch.rand(2, 3, *size) * 2 - 1}
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    options = {"padding": True, "return_token_type_ids": True, "return_tensors": "pt"}
    return dict(tokenizer(FIRST, SECOND, **options))


def difference(ours, theirs, names):
    errors = [(ours[name] - theirs[name]).abs().max() / theirs[name].abs().max() for name in names]
    return torch.stack(errors).max().item()


def check(program, work, model, kind, change, published_outputs):
    folder = huggingface_hub.snapshot_download(
        model, allow_patterns=["config.json", "model.safetensors"]
    )
    inputs = inputs_for(model, change)
    stored = dict(inputs)
    if "attention_mask" in inputs:
        stored["padding_mask"] = inputs["attention_mask"] == 0
    safetensors.torch.save_file(stored, work / "inputs.safetensors")
    subprocess.run([program, kind, folder, work, change], check=True, stdout=subprocess.DEVNULL)
    ours = safetensors.torch.load_file(work / "outputs.safetensors")

    errors = {}
    if published_outputs:
        options = {"interpolate_pos_encoding": True} if change == "resize" else {}
        theirs = CLASSES[kind].from_pretrained(folder)(**inputs, **options)
        errors["published"] = difference(ours, theirs, published_outputs)
    exported, report = CLASSES[kind].from_pretrained(work / "export", output_loading_info=True)
    errors["export"] = difference(ours, exported(**inputs), ours)
    misfits = {what: keys for what, keys in report.items() if keys}

    passed = not misfits and all(error <= TOLERANCE for error in errors.values())
    figures = ", ".join(f"{what} {error:.1e}" for what, error in errors.items())
    print("ok  " if passed else "MISS", model, f"{kind} {change}".strip() + ":", figures, end=" ")
    print(misfits or "", flush=True)
    return passed


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    program = pathlib.Path(sys.argv[1]).resolve()
    results = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as work:
            results.append(check(program, pathlib.Path(work), *case))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
