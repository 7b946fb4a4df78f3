"""Labels and entities of texts."""

import re
import shutil

import byte_models
import numpy as np
import pytest
from command import json_of, run
from compare import FP32_TOLERANCE, relative_error
from models import MODEL_TOLERANCE, hub_folder
from random_checkpoints import random_tensors, tiny, write_folder
from test_pictures import scores_by_index, softmax

import nybble

NER = "dslim/bert-base-NER"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["A-fine-day.", "No.", "A-much-longer-text-than-the-others.", "So."]
STORIES = [
    "Angela Merkel met Emmanuel Macron in São Paulo, far from the Bundesbank.",
    "🙂 Zoë Kravitz flew to Kraków with Lufthansa; “Zbigniew Brzezinski” didn't.",
    "nothing here",
]


def classifier(folder, task, labels, **settings):
    names = {"id2label": dict(enumerate(labels))}
    config = tiny(
        "bert", architectures=[f"BertFor{task}Classification"], vocab_size=len(byte_models.TOKENS), **names, **settings
    )
    # Without layers that mix them, tokens differ in their labels.
    tensors = {
        name: tensor * (0.1 if ".output.dense." in name else 1) for name, tensor in random_tensors(config).items()
    }
    return byte_models.add_tokenizer(write_folder(folder, config, tensors))


def logits_of(model, text):
    ids = np.array([byte_models.ids_of(text)])
    return run(model, {"input_ids": ids})["logits"][0]


@pytest.mark.parametrize(
    ("problem", "score"),
    [
        ("single_label_classification", softmax),
        ("multi_label_classification", lambda x: 1 / (1 + np.exp(-x))),
        ("regression", lambda x: x),
    ],
)
def test_scores_follow_the_kind_of_problem(tmp_path, problem, score):
    model = classifier(tmp_path, "Sequence", ["bad", "fair", "good"], problem_type=problem)
    results = nybble.LanguageModel(model).classify(TEXTS)
    assert relative_error(scores_by_index(results), [score(logits_of(model, text)) for text in TEXTS]) <= FP32_TOLERANCE
    (tmp_path / "lines.txt").write_text("\n".join(TEXTS))
    best = [
        [{"label": ["bad", "fair", "good"][top.index], "score": pytest.approx(top.score), "index": top.index}]
        for top, *_ in results
    ]
    assert json_of("classify", model, "-f", tmp_path / "lines.txt", "--top", 1)["results"] == best
    assert all(labels[0].score >= labels[1].score >= labels[2].score for labels in results)


def test_entities_are_runs_of_tags(tmp_path):
    model, text = classifier(tmp_path, "Token", ["O", "B-X", "I-X"]), "The.quick,brown!fox-jumps_over:0123456789"
    tags = "".join("OBI"[tag] for tag in logits_of(model, text).argmax(1))
    assert len(set(tags)) == 3
    entities = nybble.LanguageModel(model).classify(text, aggregation="simple")
    assert [(entity.start, entity.end) for entity in entities] == [run.span() for run in re.finditer("[BI]I*", tags)]
    assert all((entity.label, entity.text) == ("X", text[entity.start : entity.end]) for entity in entities)


def test_entities_are_found_past_the_models_limit_and_counted_in_characters(tmp_path):
    text = "é→🙂 word " * 40
    entities = nybble.LanguageModel(classifier(tmp_path, "Token", ["B-X", "B-Y", "B-Z"])).classify(text)
    assert "".join(entity.text for entity in entities).replace(" ", "") == text.replace(" ", "")
    assert all(entity.text == text[entity.start : entity.end] for entity in entities)
    assert sum(entity.text == "word" for entity in entities) == 40


@pytest.mark.torch
@pytest.mark.parametrize("aggregation", ["first", "simple"])
def test_entities_are_those_of_transformers(aggregation):
    import transformers

    want = transformers.pipeline("ner", hub_folder(NER), aggregation_strategy=aggregation)(STORIES)
    got = nybble.LanguageModel(NER).classify(STORIES, aggregation=aggregation)
    assert [[(e.label, e.start, e.end, e.score) for e in entities] for entities in got] == [
        [(e["entity_group"], e["start"], e["end"], pytest.approx(e["score"], abs=MODEL_TOLERANCE)) for e in entities]
        for entities in want
    ]


@pytest.mark.torch
def test_labels_are_those_of_transformers_also_from_an_onnx_export(tmp_path):
    import torch
    import transformers

    folder = hub_folder(SENTIMENT)
    pipeline = transformers.pipeline("text-classification", folder, top_k=None)
    example = dict(pipeline.tokenizer(STORIES, padding=True, return_tensors="pt", return_token_type_ids=False))
    shapes = {name: {0: "batch", 1: "length"} for name in example}
    torch.onnx.export(
        pipeline.model, kwargs=example, f=tmp_path / "model.onnx", output_names=["logits"], dynamic_shapes=shapes
    )
    pipeline.tokenizer.save_pretrained(tmp_path)
    shutil.copy(f"{folder}/config.json", tmp_path)
    want = [
        [(label["label"], pytest.approx(label["score"], abs=MODEL_TOLERANCE)) for label in labels]
        for labels in pipeline(STORIES)
    ]
    for model in (folder, tmp_path / "model.onnx"):
        assert [
            [(label.label, label.score) for label in labels] for labels in nybble.LanguageModel(model).classify(STORIES)
        ] == want


@pytest.mark.torch
def test_an_entailment_model_chooses_labels_as_in_transformers():
    import transformers

    folder, labels = hub_folder("facebook/bart-large-mnli"), ["politics", "travel", "cooking"]
    want = transformers.pipeline("zero-shot-classification", folder)(STORIES[:2], labels)
    for got, result in zip(nybble.LanguageModel(folder).classify(STORIES[:2], labels=labels), want, strict=True):
        assert [label.label for label in got] == result["labels"]
        assert [label.score for label in got] == pytest.approx(result["scores"], abs=MODEL_TOLERANCE)
