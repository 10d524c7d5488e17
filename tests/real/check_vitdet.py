"""check_vitdet.py TRAIN_VITDET [FOLDER]: trains a small ViTDet on BCCD's blood cells."""

import contextlib
import io
import json
from xml.etree import ElementTree

import huggingface_hub
import transformers
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from runs import check_with

MEASURES = ["val_ap", "val_ap50", "val_ap75", "val_ap_small", "val_ap_medium", "val_ap_large"]


def pycocotools_measures(root, detections):
    names = (root / "ImageSets/Main/val.txt").read_text().split()
    classes = ["Platelets", "RBC", "WBC"]
    boxes = []
    for image, name in enumerate(names):
        for node in ElementTree.parse(root / f"Annotations/{name}.xml").iter("object"):
            edges = (float(node.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax"))
            left, top, right, bottom = edges
            box = {"id": len(boxes) + 1, "image_id": image, "area": (right - left) * (bottom - top)}
            box |= {"bbox": [left, top, right - left, bottom - top]}
            box |= {"category_id": classes.index(node.findtext("name"))}
            assert node.findtext("difficult") == "0", "pycocotools has no difficult objects"
            boxes.append(box | {"iscrowd": 0})
    for entry in detections:
        entry["image_id"] = names.index(entry["image_id"])
        entry["category_id"] = classes.index(entry["category_id"])
    truth = COCO()
    truth.dataset = {"info": {}, "annotations": boxes}
    truth.dataset["images"] = [{"id": k} for k in range(len(names))]
    truth.dataset["categories"] = [{"id": k} for k in range(len(classes))]
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[:6]


def check(runs):
    root = runs.data / "bccd"
    train = ["--train-data", root / "ImageSets/Main/train.txt"]
    last = runs.train(
        "vitdet",
        *("--model", "vitdet-mini", *train, "--val-data", root / "ImageSets/Main/val.txt"),
        *("--epochs", 15, "--batch-size", 2, "--lr", 1e-3, "--layer-decay", 1, "--warmup", 50),
        *("--schedule", "cosine", "--clip-grad-norm", 1),
    )[-1]
    runs.check(last["val_ap50"] >= 0.5, f"AP50 {last['val_ap50']:.3f}, AP {last['val_ap']:.3f}")
    detections = json.loads((runs.work / "vitdet/detections.json").read_text())
    theirs = pycocotools_measures(root, detections)
    ours = [-1 if last[key] is None else last[key] for key in MEASURES]
    gap = max(abs(ours - theirs))
    runs.check(gap < 1e-9, f"pycocotools differs by {gap:.1e}")
    runs.load_model("vitdet", transformers.VitDetModel)

    files = ["*.json", "model.safetensors"]
    vit = huggingface_hub.snapshot_download("google/vit-base-patch16-224", allow_patterns=files)
    steps = runs.train("from_vit", "--model", vit, *train, "--batch-size", 1, "--max-steps", 8)
    first, end = steps[0]["loss"], steps[-1]["loss"]
    runs.check(end < first, f"from a published ViT, the loss goes from {first:.2f} to {end:.2f}")
    runs.load_model("from_vit", transformers.VitDetModel)


if __name__ == "__main__":
    check_with(check)
