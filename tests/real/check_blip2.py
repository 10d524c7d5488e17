"""check_blip2.py TRAIN_BLIP2 [FOLDER]: teaches a frozen language model 13 COCO photos' captions."""

import json
import statistics

import safetensors.torch
import torch
import transformers
from PIL import Image
from runs import check_with

GPT2 = "distilbert/distilgpt2"


def save_gpt2_as_opt(folder):
    """They are one architecture, and this one is smaller than any published OPT."""
    gpt2 = transformers.GPT2Model.from_pretrained(GPT2)
    marks = dict.fromkeys(["bos_token_id", "eos_token_id"], gpt2.config.eos_token_id)
    config = transformers.OPTConfig(
        num_hidden_layers=len(gpt2.h),
        max_position_embeddings=1024,
        activation_function="gelu_new",
        **marks,
    )
    opt = transformers.OPTForCausalLM(config)
    decoder = opt.model.decoder
    decoder.embed_tokens.weight.data.zero_()[: gpt2.config.vocab_size] = gpt2.wte.weight.data
    decoder.embed_tokens.weight.data[gpt2.config.vocab_size :] = gpt2.wte.weight.data.mean(0)
    decoder.embed_positions.weight.data[2:] = gpt2.wpe.weight.data
    decoder.final_layer_norm = gpt2.ln_f
    for layer, block in zip(decoder.layers, gpt2.h, strict=True):
        layer.self_attn_layer_norm, layer.final_layer_norm = block.ln_1, block.ln_2
        own = layer.self_attn
        for parts, packed in (
            ([own.q_proj, own.k_proj, own.v_proj], block.attn.c_attn),
            ([own.out_proj], block.attn.c_proj),
            ([layer.fc1], block.mlp.c_fc),
            ([layer.fc2], block.mlp.c_proj),
        ):
            for k, part in enumerate(parts):
                part.weight.data = packed.weight.data.T.chunk(len(parts))[k].contiguous().clone()
                part.bias.data = packed.bias.data.chunk(len(parts))[k].clone()
    opt.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(GPT2).save_pretrained(folder)


def check_in_transformers(runs, coco, captions):
    model = runs.load_model("blip2", transformers.Blip2ForConditionalGeneration)
    processor = transformers.AutoProcessor.from_pretrained(runs.work / "blip2/model")
    same = 0
    for image in coco["images"]:
        photo = Image.open(runs.data / "coco-tiny/train2017" / image["file_name"])
        inputs = processor(images=photo, return_tensors="pt")
        text = processor.decode(
            model.generate(**inputs, max_new_tokens=32)[0], skip_special_tokens=True
        )
        same += text.strip() == captions[image["id"]]
    runs.check(same == len(captions), f"transformers gives the same caption for {same} images")


def check(runs):
    save_gpt2_as_opt(runs.work / "opt")
    annotations = runs.data / "coco-tiny/annotations/captions_train2017.json"
    flags = ["--model", "blip2-tiny", "--language-model", runs.work / "opt", "--no-augment"]
    flags += ["--train-data", annotations, "--batch-size", 5, "--epochs", 50, "--lr", 1e-3]
    flags += ["--warmup", 20, "--schedule", "cosine", "--clip-grad-norm", 1]
    losses = [record["loss"] for record in runs.train("blip2", *flags)]
    first, last = statistics.mean(losses[:13]), statistics.mean(losses[-13:])
    runs.check(last < first / 2, f"an epoch's loss falls from {first:.2f} to {last:.2f}")

    runs.train("captions", "--model", runs.work / "blip2/model", "--val-data", annotations)
    results = json.loads((runs.work / "captions/captions.json").read_text())
    captions = {entry["image_id"]: entry["caption"] for entry in results}
    coco = json.loads(annotations.read_text())
    fitting = 0
    for image, caption in captions.items():
        print(f"     {image}: {caption}")
        words = set(caption.lower().split())
        nearest = max(
            coco["annotations"], key=lambda a: len(words & set(a["caption"].lower().split()))
        )
        fitting += nearest["image_id"] == image
    runs.check(
        fitting > len(captions) / 2, f"{fitting} of {len(captions)} are nearest to their own"
    )

    before = safetensors.torch.load_file(runs.work / "opt/model.safetensors")
    after = safetensors.torch.load_file(runs.work / "blip2/model/model.safetensors")
    kept = all(torch.equal(after[f"language_model.{name}"], w) for name, w in before.items())
    runs.check(kept, f"the decoder's {len(before)} tensors are unchanged")
    check_in_transformers(runs, coco, captions)


if __name__ == "__main__":
    check_with(check)
