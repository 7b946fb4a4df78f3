"""A recurrent model goes back to a snapshot, and never reads a chat's shared start again."""

import numpy as np
import pytest
from byte_models import END
from family_cases import write_text_model

import nybble

TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}" + END + "{% endfor %}assistant:"
SYSTEM = {"role": "system", "content": "Answer briefly. " * 20}
GREEDY = {"max_tokens": 6, "temperature": 0}


def user(text):
    return {"role": "user", "content": text}


def length_of(*messages):
    return sum(len(f"{message['role']}: {message['content']}") + 1 for message in messages)


@pytest.fixture(params=["qwen3_5", "lfm2", "nemotron_h"])
def folder(request, tmp_path):
    return write_text_model(tmp_path, request.param, TEMPLATE)


def test_turns_edits_and_other_chats_reuse_what_they_share(folder):
    model = nybble.LanguageModel(folder)

    def cached_tokens(*messages):
        answer = model.chat(list(messages), **GREEDY)
        assert answer.token_ids == nybble.LanguageModel(folder).chat(list(messages), **GREEDY).token_ids
        return answer.cached_tokens

    first = [SYSTEM, user("Why is the sky blue? " * 9)]
    second = [*first, {"role": "assistant", "content": "It scatters light. " * 8}]
    assert cached_tokens(*first) == 0
    assert cached_tokens(*second, user("And at dusk? " * 9)) >= length_of(*first)
    assert cached_tokens(*second, user("What about at night? " * 9)) >= length_of(*second)
    assert cached_tokens(SYSTEM, user("Something else.")) >= length_of(SYSTEM)


def test_a_truncated_sequence_gives_the_bits_of_a_fresh_one(folder):
    tokens = np.random.default_rng(0).integers(256, size=1300).tolist()
    model = nybble.LanguageModel(folder)
    sequence = model.sequence()
    sequence.advance(tokens)
    sequence.truncate(690)
    np.testing.assert_array_equal(sequence.advance(tokens[690:700]), model.sequence().advance(tokens[:700]))
