#!/usr/bin/env bash
# Labels a photo with ResNet-50 at 4 bits and in fp32, and answers a prompt with a 4-bit language model.
# IMAGE names the photo, PROMPT is the prompt, and NYBBLE names the command.
set -euo pipefail

scripts=$(dirname "$0")
nybble=${NYBBLE:-$scripts/../build/nybble}
model=microsoft/resnet-50

image=${IMAGE:-$("$scripts/sample-photo.sh")}
image=${image/#\~\//$HOME/} # Not every shell expands the tilde in IMAGE=~/photo.jpg.
if [[ ! -f $image ]]; then
  echo "$image: there is no such file. Set IMAGE to a JPEG or PNG photo, or leave it out." >&2
  exit 1
fi

# call VERB [OPTION...]. The input's name is given so that a path may hold an equals sign.
call() { "$nybble" "$1" "$model" --input "pixel_values=$image" "${@:2}"; }

# field NAME TEXT prints one value of `nybble bench`, without its remark in brackets.
field() { sed -n "s/^ *$1  *\([^(]*[^( ]\).*/\1/p" <<<"$2"; }

row() { printf '%-9s %-42.42s %.42s\n' "$@"; }

echo "Labelling $image with $model"
low_labels=$(call run --bits 4)
full_labels=$(call run)
low=$(call bench --bits 4)
full=$(call bench)

echo
row "" "4 bits" "fp32"
title=labels
while IFS=$'\t' read -r low_label full_label; do
  # A class lists its synonyms after commas.
  row "$title" "${low_label%%,*}" "${full_label%%,*}"
  title=
done < <(paste <(cut -c3- <<<"$low_labels") <(cut -c3- <<<"$full_labels"))
row time "$(field median "$low")" "$(field median "$full")"
row weights "$(field weights "$low")" "$(field weights "$full")"
echo
echo "Times are medians of warmed runs on $(field backend "$low")."

chat_model=HuggingFaceTB/SmolLM2-135M-Instruct
spare_model=distilbert/distilgpt2
prompt=${PROMPT:-What is the capital of France, and what is it known for?}
text_options=(--bits 4 --max-tokens 120 --prompt "$prompt")

echo
echo "Asking $chat_model at 4 bits: $prompt"
echo
if "$nybble" chat "$chat_model" "${text_options[@]}"; then
  echo
  echo "To talk with it: build/nybble chat $chat_model --bits 4"
else
  echo
  echo "That model is not available, so $spare_model, which cannot chat, continues the text instead."
  echo
  "$nybble" generate "$spare_model" "${text_options[@]}" --repetition-penalty 1.3
  echo
fi
