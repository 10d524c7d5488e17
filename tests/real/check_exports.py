"""Trains tiny models in the ways that change an export, and runs each export in transformers.

It must give the trainer's validation loss there, or fail to load. The argument is train_bert, and
the other trainers are beside it. Nothing is downloaded.
"""

import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import peft
import sentence_transformers
import torch
import transformers
from PIL import Image
from runs import check_with
from torch.nn import functional

TOKENIZERS = Path(__file__).parents[1] / "fixtures/tokenizers"
TOWER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
BLOCKS = TOWER | {"intermediate_size": 16, "initializer_range": 0.3}
IMAGES = BLOCKS | {"image_size": 8, "patch_size": 4}
TEXTS = ["the cat sat", "the best film seen", "pay", "has the card", "the mat", "film has cat"]
LABELS = torch.tensor([0, 1, 2, 0, 1, 2])
NOISE = np.random.default_rng(0).integers(0, 256, (len(TEXTS), 13, 18, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(values) for values in NOISE]
LORA = ["--lora-rank", 2]


def save_start(runs, name, kind, config, tokenizer=None):
    folder = runs.work / f"start-{name}"
    torch.manual_seed(0)
    kind.from_config(config).save_pretrained(folder)
    if tokenizer:
        shutil.copytree(TOKENIZERS / tokenizer, folder, dirs_exist_ok=True)
    return folder


def compare(runs, start, data, flags, loss_of, refused=False):
    """`loss_of` loads the export and computes the validation loss."""
    name = "_".join(map(str, [start.name, *flags]))
    common = ["--model", start, "--train-data", data, "--val-data", data, "--batch-size", 3]
    ours = runs.train(name, *common, "--lr", 0.01, "--epochs", 2, *flags)[-1]["val_loss"]
    try:
        with torch.no_grad():
            theirs = float(loss_of(str(runs.work / name / "model")))
    except ValueError as error:
        runs.check(refused, f"{name} is refused: {error}")
        return
    runs.check(abs(ours - theirs) < 1e-4, f"{name}: {ours:.5f} here and {theirs:.5f} there")


def tokens(folder, texts=TEXTS):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer(texts, padding=True, return_tensors="pt")


def classifier_loss(folder):
    """The model's own class accepts more folders than the Auto class does."""
    [name] = json.loads(Path(folder, "config.json").read_text())["architectures"]
    model = getattr(transformers, name).from_pretrained(folder)
    return model(**tokens(folder), labels=LABELS).loss


def pair_loss(embeddings):
    cosines = functional.cosine_similarity(embeddings, embeddings.roll(-1, 0))
    return functional.mse_loss(cosines, LABELS / 2)


def sentence_loss(folder):
    model = sentence_transformers.SentenceTransformer(folder)
    return pair_loss(model.encode(TEXTS, convert_to_tensor=True))


def pooler_loss(folder):
    return pair_loss(transformers.AutoModel.from_pretrained(folder)(**tokens(folder)).pooler_output)


def check_texts(runs):
    table, pairs = runs.work / "table.csv", runs.work / "pairs.csv"
    rows = list(zip(TEXTS, TEXTS[1:] + TEXTS[:1], LABELS.tolist(), strict=True))
    table.write_text("text,label\n" + "".join(f"{a},{k}\n" for a, _, k in rows))
    pairs.write_text("text1,text2,label\n" + "".join(f"{a},{b},{k / 2}\n" for a, b, k in rows))
    for family in "bert", "roberta":
        config = transformers.AutoConfig.for_model(family, vocab_size=400, **BLOCKS)
        start = save_start(runs, family, transformers.AutoModel, config, family)
        compare(runs, start, table, LORA, classifier_loss)
        compare_adapter(runs, start, table)
        compare_adapter(runs, start, pairs, ["--task=siamese"])
        compare_adapter(runs, start, table, ["--task=mlm", "--mask-probability=0.5"])
        for pooling in "pooler", "cls", "mean":
            flags = ["--pooling", pooling]
            refused = pooling == "mean" or (pooling, family) == ("cls", "bert")
            compare(runs, start, table, flags, classifier_loss, refused)
            compare(
                runs, start, pairs, [*flags, "--task=siamese"], sentence_loss, pooling == "pooler"
            )
        compare(runs, start, pairs, ["--pooling=pooler", "--task=siamese", *LORA], pooler_loss)
    check_adapter(runs, runs.work / "start-bert_--pooling_pooler/model", table)


def check_adapter(runs, folder, table):
    """Loads an adapter of PEFT's own, with its classifier."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    settings = peft.LoraConfig(r=2, lora_alpha=16, init_lora_weights=False, task_type="SEQ_CLS")
    model = peft.get_peft_model(model, settings).eval()
    model.save_pretrained(runs.work / "peft")
    theirs = model(**tokens(folder), labels=LABELS).loss.item()
    flags = ["--model", folder, "--adapter", runs.work / "peft", "--val-data", table]
    [ours] = runs.train("with-peft", *flags)
    runs.check(abs(ours["val_loss"] - theirs) < 1e-4, f"PEFT's adapter gives its loss {theirs:.5f}")


def compare_adapter(runs, start, data, flags=()):
    """Merged in PEFT, a run's adapter/ must give the weights of its model/."""
    name = "_".join(map(str, ["adapter", start.name, *flags]))
    common = ["--model", start, "--train-data", data, "--batch-size", 3, "--max-steps", 3]
    runs.train(name, *common, "--lr", 0.01, *LORA, "--lora-alpha", 3, *flags)
    config = transformers.AutoConfig.from_pretrained(runs.work / name / "model")
    kind = getattr(transformers, config.architectures[0])
    theirs = peft.PeftModel.from_pretrained(
        kind.from_pretrained(start, config=config), runs.work / name / "adapter"
    )
    theirs = theirs.merge_and_unload().state_dict()
    ours = kind.from_pretrained(runs.work / name / "model").state_dict()
    error = max((theirs[key] - value).abs().max() for key, value in ours.items())
    runs.check(error < 1e-6, f"{name}: merged in PEFT, the weights differ by {error:.1e}")


def pixels(folder):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    return processor(PICTURES, return_tensors="pt").pixel_values


def vit_loss(folder):
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    return model(pixels(folder), labels=LABELS).loss


def clip_loss(folder):
    model = transformers.CLIPModel.from_pretrained(folder)
    return model(**tokens(folder), pixel_values=pixels(folder), return_loss=True).loss


def blip2_loss(folder):
    model = transformers.Blip2ForConditionalGeneration.from_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    start, end = model.config.num_query_tokens, model.config.text_config.eos_token_id
    losses = []
    for picture, image, text in zip(PICTURES, pixels(folder), TEXTS, strict=True):
        ids = processor(images=picture, text=text, return_tensors="pt").input_ids
        targets = torch.tensor([*ids[0, start + 1 :].tolist(), end])
        logits = model(image[None], ids).logits[0, start:]
        losses.append(functional.cross_entropy(logits, targets, reduction="none"))
    return torch.cat(losses).mean()


def check_images(runs):
    classes, shard = runs.work / "classes", runs.work / "shard.tar"
    with tarfile.open(shard, "w") as archive:
        for k, (picture, text) in enumerate(zip(PICTURES, TEXTS, strict=True)):
            file = classes / str(int(LABELS[k])) / f"{k}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            picture.save(file)
            archive.add(file, file.name)
            caption = tarfile.TarInfo(f"{k}.txt")
            caption.size = len(text)
            archive.addfile(caption, io.BytesIO(text.encode()))
    trainers = Path(runs.program).parent

    runs.program = trainers / "train_vit"
    vit = save_start(runs, "vit", transformers.AutoModel, transformers.ViTConfig(**IMAGES))
    transformers.DeiTImageProcessor(size=10, crop_size=8).save_pretrained(vit)
    for flags in [], ["--image-size", "12x16", *LORA]:
        compare(runs, vit, classes, flags, vit_loss)
    compare_adapter(runs, vit, classes)
    compare_adapter(runs, vit, classes, ["--lora-target", "*.dense", "*.key"])

    runs.program = trainers / "train_clip"
    end = transformers.AutoTokenizer.from_pretrained(TOKENIZERS / "clip").eos_token_id
    text = BLOCKS | {"vocab_size": 600, "eos_token_id": end}
    config = transformers.CLIPConfig(text_config=text, vision_config=IMAGES, projection_dim=8)
    clip = save_start(runs, "clip", transformers.AutoModel, config, "clip")
    for flags in [], ["--image-size", 12, *LORA]:
        compare(runs, clip, shard, flags, clip_loss)
    compare_adapter(runs, clip, shard)

    runs.program = trainers / "train_blip2"
    text = TOWER | {"vocab_size": 410, "ffn_dim": 16, "init_std": 0.3, "bos_token_id": 0}
    # The config's placeholder is not the token that the processor adds to this tokenizer.
    config = transformers.Blip2Config(
        text_config=text,
        vision_config=IMAGES,
        qformer_config=BLOCKS,
        num_query_tokens=2,
        image_token_index=409,
    )
    blip2 = save_start(runs, "blip2", transformers.AutoModelForImageTextToText, config, "roberta")
    for flags in [], ["--image-size", 12, "--train-decoder", *LORA]:
        compare(runs, blip2, shard, flags, blip2_loss)
    compare_adapter(runs, blip2, shard, ["--train-decoder"])

    runs.program = trainers / "train_vitdet"
    config = transformers.VitDetConfig(**TOWER, image_size=64, pretrain_image_size=64)
    vitdet = save_start(runs, "vitdet", transformers.AutoModel, config)
    compare_adapter(runs, vitdet, runs.data / "bccd")

    runs.program = trainers / "train_lm"
    for family in "llama", "qwen3", "gpt2":
        sizes = BLOCKS | {"num_key_value_heads": 1, "head_dim": 8} if family != "gpt2" else TOWER
        config = transformers.AutoConfig.for_model(family, vocab_size=470, **sizes)
        start = save_start(runs, family, transformers.AutoModelForCausalLM, config, "llama")
        compare_adapter(runs, start, runs.work / "table.csv")


def check(runs):
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    runs.program = Path(runs.program).resolve()
    check_texts(runs)
    check_images(runs)


if __name__ == "__main__":
    check_with(check)
