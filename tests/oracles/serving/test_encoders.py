"""Embeddings and reranking."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from command import json_of, run
from models import hub_file
from openai.types import CreateEmbeddingResponse
from servers import CHAT, serving, user
from tokenizers import Tokenizer

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin is known for its museums.",
    "Berlin has 3.5 million inhabitants.",
    "Cats sleep a lot.",
    "A dog barks here.",
]


@pytest.fixture(scope="module")
def server():
    with serving(f"embed={EMBEDDER}", f"rank={RERANKER}") as running:
        yield running


def lines_file(folder, lines):
    (folder / "lines.txt").write_text("\n".join(lines))
    return folder / "lines.txt"


def test_vectors_are_the_commands_alone_or_among_others(server, tmp_path):
    wanted = np.float32(json_of("embed", EMBEDDER, "-f", lines_file(tmp_path, TEXTS))["vectors"])
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client, ThreadPoolExecutor(8) as pool:
        together = client.embeddings.create(model="embed", input=TEXTS * 200)
        apart = pool.map(lambda text: client.embeddings.create(model="embed", input=text).data[0].embedding, TEXTS * 8)
        np.testing.assert_array_equal(np.float32(list(apart)), np.tile(wanted, (8, 1)))
    np.testing.assert_array_equal(np.float32([item.embedding for item in together.data]), np.tile(wanted, (200, 1)))

    text = server.ask("/v1/embeddings", {"model": "embed", "input": TEXTS[0], "dimensions": 32}).text
    short = CreateEmbeddingResponse.model_validate_json(text, strict=True)
    np.testing.assert_allclose(short.data[0].embedding, wanted[0, :32] / np.linalg.norm(wanted[0, :32]), atol=1e-6)
    assert short.usage.prompt_tokens == 9


def test_a_text_is_cut_only_on_request(server):
    body = {"model": "embed", "input": ["short", "word " * 300]}
    assert "input 1 is longer" in server.json("/v1/embeddings", body, 400)["error"]["message"]
    assert server.json("/v1/embeddings", body | {"truncate": True})["usage"]["prompt_tokens"] == 3 + 256
    assert (
        "can embed, but not generate"
        in server.json(CHAT, {"model": "embed", "messages": user("a")}, 400)["error"]["message"]
    )


@pytest.mark.parametrize("context", [12, 13, 17, 512])
def test_pairs_are_joined_and_cut_as_the_tokenizers_package_does(tmp_path, context):
    documents = [*TEXTS, "Yes.", "many words " * 20]
    tokenizer = Tokenizer.from_file(str(hub_file(RERANKER, "tokenizer.json")))
    tokenizer.enable_truncation(context)
    tokenizer.no_padding()
    result = json_of("rerank", RERANKER, "-p", QUERY, "-f", lines_file(tmp_path, documents), "--context", context)
    pairs = [tokenizer.encode(QUERY, document) for document in documents]
    tokenizer.enable_padding()
    padded = tokenizer.encode_batch([(QUERY, document) for document in documents])
    names = {"input_ids": "ids", "token_type_ids": "type_ids", "attention_mask": "attention_mask"}
    inputs = {name: np.array([getattr(pair, field) for pair in padded]) for name, field in names.items()}
    np.testing.assert_allclose(result["scores"], run(RERANKER, inputs)["logits"][:, 0], atol=1e-4)
    assert result["truncated_lines"] == [line for line, pair in enumerate(pairs, 1) if pair.overflowing]


def test_documents_come_back_best_first(server, tmp_path):
    scores = json_of("rerank", RERANKER, "-p", QUERY, "-f", lines_file(tmp_path, TEXTS))["scores"]
    body = {"model": "rank", "query": QUERY, "documents": TEXTS, "top_n": 2, "return_documents": True}
    results = server.json("/v1/rerank", body)["results"]
    assert [(result["index"], result["relevance_score"]) for result in results] == [(1, scores[1]), (0, scores[0])]
    assert results[0]["document"] == {"text": TEXTS[1]}
    assert scores[1] > 5 > 0 > scores[2]
