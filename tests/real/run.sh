#!/usr/bin/env bash
# Compares retape with transformers on published models, which it downloads (5 GB).
#   RETAPE_TEST_DATA=FOLDER tests/real/run.sh \
#     [models] [tokenizers] [images] [formats] [training] [clip] [blip2] [vitdet] \
#     [tokenizer_folders] [sentence_folders] [exports] [defaults] [decoders] [tasks]
# By default, all run. docs/contributing.md says what FOLDER holds. PYTHON names an interpreter that
# has the packages of requirements.txt; without it, they are installed in build/real-venv.
set -euo pipefail
RETAPE_TEST_DATA=$(realpath -e "${RETAPE_TEST_DATA:?must name the folder with the data sets}")
export RETAPE_TEST_DATA
cd "$(dirname "$0")/../.."

declare -A targets=([models]=real_forward [tokenizers]=real_tokenize [images]=real_prepare_image
  [formats]=real_decode_image [training]=train_bert [clip]=train_clip [blip2]=train_blip2 [vitdet]=train_vitdet
  [tokenizer_folders]=real_tokenize [sentence_folders]=train_bert [exports]=train_bert
  [defaults]=train_bert [decoders]=train_lm [tasks]=train_bert)
(($# > 0)) || set -- models tokenizers images formats training clip blip2 vitdet \
  tokenizer_folders sentence_folders exports defaults decoders tasks
for part; do
  if [[ ! -v targets[$part] ]]; then
    echo "run.sh: there is no part '$part'; choose from ${!targets[*]}" >&2
    exit 1
  fi
done

./setup.sh python3-venv
if [[ ! ${PYTHON:-} ]]; then
  PYTHON=build/real-venv/bin/python
  [[ -x $PYTHON ]] || python3 -m venv build/real-venv
  "$PYTHON" -m pip install --quiet --requirement tests/real/requirements.txt
fi

cmake --preset release --log-level=WARNING
failed=()
for part; do
  echo "== $part"
  cmake --build --preset release --target "${targets[$part]}"
  if [[ $part == exports || $part == defaults ]]; then
    cmake --build --preset release --target train_vit train_clip train_blip2 train_vitdet train_lm
  fi
  if [[ $part == decoders ]]; then cmake --build --preset release --target real_forward; fi
  "$PYTHON" "tests/real/check_$part.py" "build/release/bin/${targets[$part]}" || failed+=("$part")
done
if ((${#failed[@]} > 0)); then
  echo "run.sh: failed: ${failed[*]}" >&2
  exit 1
fi
