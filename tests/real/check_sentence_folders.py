"""check_sentence_folders.py TRAIN_BERT: compares `--task siamese` with sentence-transformers.

For each edit of a tiny sentence model's files, retape's loss must be that of the package's
embeddings. The export must give that loss too, and the same ids in transformers alone.
"""

import json
import pathlib
import shutil
import subprocess
import sys
import tempfile

import torch
import transformers
from sentence_transformers import SentenceTransformer

TOKENIZER = pathlib.Path(__file__).parents[1] / "fixtures/tokenizers/bert"
FIRST = ["The Cat sat on the mat in the park", "my card", "Un Café très chaud"]
SECOND = ["the dog RAN", "I lost my Card yesterday. Can you send me a new card?", "cafe"]
SCORES = [0.0, 0.5, 1.0]

CONFIG, SENTENCE = "tokenizer_config.json", "sentence_bert_config.json"
GENERAL, POOLING = "config_sentence_transformers.json", "1_Pooling/config.json"
CASED = {CONFIG: {"do_lower_case": False}}
PROMPTS = {"prompts": {"query": "The best: "}}
EDITS = [
    {},
    CASED,
    CASED | {SENTENCE: {"do_lower_case": True}},
    {SENTENCE: {"do_lower_case": True}},
    {SENTENCE: {"max_seq_length": 9}, CONFIG: {"model_max_length": 5}},
    {SENTENCE: {"max_seq_length": 9, "tokenizer_args": {"model_max_length": 6}}},
    {SENTENCE: {"max_seq_length": 6}, CONFIG: {"truncation_side": "left"}},
    {SENTENCE: {"query_length": 4}},
    {GENERAL: PROMPTS},
    {GENERAL: PROMPTS | {"default_prompt_name": "query"}},
    {GENERAL: PROMPTS, POOLING: {"include_prompt": False}},
    {GENERAL: {"similarity_fn_name": "dot"}},
    {GENERAL: {"model_type": "CrossEncoder"}, POOLING: {"pooling_mode": "cls"}},
    {POOLING: {"pooling_mode": "cls", "pooling_mode_mean_tokens": True}},
]


def write_model(work):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=300, num_hidden_layers=1, max_position_embeddings=48, **sizes
    )
    config.initializer_range = 0.5
    transformers.BertModel(config).save_pretrained(work / "encoder")
    shutil.copytree(TOKENIZER, work / "encoder", dirs_exist_ok=True)
    SentenceTransformer(str(work / "encoder")).save(str(work / "model"), create_model_card=False)
    rows = zip(["text1", *FIRST], ["text2", *SECOND], ["label", *SCORES], strict=True)
    (work / "pairs.csv").write_text("".join(f"{a},{b},{score}\n" for a, b, score in rows))


def peer_loss(model):
    first, second = (model.encode(texts, convert_to_tensor=True) for texts in (FIRST, SECOND))
    return (torch.cosine_similarity(first, second) - torch.tensor(SCORES)).square().mean().item()


def check(work, case, edit):
    shutil.copytree(work / "model", case / "model")
    for name, keys in edit.items():
        path = case / "model" / name
        path.write_text(json.dumps(json.loads(path.read_text()) | keys))
    command = [sys.argv[1], "--task", "siamese", "--model", case / "model", "--lr", "0"]
    command += ["--train-data", work / "pairs.csv", "--val-data", work / "pairs.csv"]
    command += ["--max-steps", "1", "--output", case / "out"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    ours = json.loads((case / "out/metrics.jsonl").read_text().splitlines()[-1])["val_loss"]

    source, export = (SentenceTransformer(str(case / name)) for name in ("model", "out/model"))
    alone = transformers.AutoTokenizer.from_pretrained(case / "out/model")
    ids = [words(FIRST, truncation=True)["input_ids"] for words in (source.tokenizer, alone)]
    right = ids[0] == ids[1] and all(abs(peer_loss(m) - ours) < 1e-5 for m in (source, export))
    print("ok  " if right else "FAIL", f"loss {ours:.6f}", json.dumps(edit), flush=True)
    return right


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        work = pathlib.Path(scratch)
        write_model(work)
        results = [check(work, work / str(number), edit) for number, edit in enumerate(EDITS)]
    sys.exit(not all(results))
