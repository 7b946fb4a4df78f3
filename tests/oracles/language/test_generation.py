"""generate, chat, tokenize and bench on language models, as a user runs them."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import time

import numpy as np
import pytest
from command import NYBBLE, json_of, nybble, output_of, refusal, run
from safetensors.numpy import save_file

WORDS = ["▁one", "▁two", "▁three"]
VOCABULARY = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *WORDS]
TEMPLATE = (
    "{{ bos_token }}{{ greeting }}{% for tool in tools or [] %}[{{ tool.name }}]{% endfor %}"
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}a:"
)
COUNTING = {"<0x3A>": "▁one", "▁one": "▁two"}
ENDLESS = {"<0x3A>": "▁one", "▁one": "▁one"}


def scripted_model(folder, script, context=256, template=TEMPLATE):
    """A Llama in which `script` says which token follows which. Any other is followed by EOS."""
    size, width, head = len(VOCABULARY), 272, 16
    output = np.zeros((size, width), np.float32)
    for index, token in enumerate(VOCABULARY):
        output[VOCABULARY.index(script.get(token, "</s>")), index] = 1
    weights = {"model.embed_tokens": np.eye(size, width), "lm_head": output, "model.norm": np.ones(width)}
    for names, shape in [
        (["input_layernorm", "post_attention_layernorm"], width),
        (["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj"], (head, width)),
        (["self_attn.o_proj", "mlp.down_proj"], (width, head)),
    ]:
        weights |= {f"model.layers.0.{name}": np.zeros(shape) for name in names}
    save_file({f"{name}.weight": w.astype(np.float32) for name, w in weights.items()}, folder / "model.safetensors")
    files = {
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "vocab_size": size,
            "hidden_size": width,
            "head_dim": head,
            "intermediate_size": head,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "max_position_embeddings": context,
            "eos_token_id": 2,
        },
        "tokenizer.json": {
            "added_tokens": [{"id": i, "content": VOCABULARY[i], "special": True, "normalized": False} for i in (1, 2)],
            "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False},
            "post_processor": {
                "type": "TemplateProcessing",
                "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
                "special_tokens": {"<s>": {"id": "<s>", "ids": [1]}},
            },
            "decoder": {
                "type": "Sequence",
                "decoders": [
                    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                    {"type": "ByteFallback"},
                    {"type": "Fuse"},
                    {"type": "Strip", "content": " ", "start": 1, "stop": 0},
                ],
            },
            "model": {
                "type": "BPE",
                "byte_fallback": True,
                "merges": [],
                "vocab": {token: index for index, token in enumerate(VOCABULARY)},
            },
        },
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def piped(text, *arguments):
    command = [NYBBLE, *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False, timeout=60)


@pytest.fixture(params=["stories260K", "stories260K.gguf"])
def stories(data, request):
    return data / "models" / request.param


def test_greedy_stories_match_llama2c(data, stories):
    expected = (data / "models" / "stories260K-greedy-200.txt").read_text()
    assert "Once upon a time" + output_of("generate", stories, "-p", "Once upon a time", "-n", 196) == expected
    assert output_of("generate", stories, "-p", "", "-n", 200, "--chunk", 1) == expected


def test_a_seed_repeats_a_sample(stories):
    def sample(*options):
        return output_of("generate", stories, "-p", "Tom", "-n", 60, "--temperature", 1.5, *options)

    assert sample("--seed", 1) == sample("--seed", 1, "--threads", 1)
    assert len({sample("--seed", 1), sample("--seed", 2), sample(), sample()}) == 4
    assert sample("--top-k", 1) == output_of("generate", stories, "-p", "Tom", "-n", 60)


def test_generate_prints_the_continuation_and_nothing_else(tmp_path):
    model = scripted_model(tmp_path, {**COUNTING, "▁two": "▁three"})
    result = nybble("generate", model, "-p", "count:")
    assert (result.returncode, result.stdout, result.stderr) == (0, " one two three", "")
    assert piped("count:", "generate", model, "-f", "-").stdout == " one two three"
    assert output_of("generate", "--stop", "x", "--stop", "o th", model, "-p", ":") == " one tw"
    answer = json_of("generate", model, "-p", ":", "-n", 2)
    assert (answer["text"], answer["token_ids"], answer["finish_reason"]) == (" one two", [260, 261], "length")
    (model / "generation_config.json").write_text('{"eos_token_id": [2, 261]}')
    answer = json_of("generate", model, "-p", ":")
    assert (answer["text"], answer["finish_reason"]) == (" one", "stop")


def test_a_prompt_file_as_editors_save_it(tmp_path):
    model = scripted_model(tmp_path, {"<0x0A>": "▁one"})
    prompt = tmp_path / "prompt.txt"
    for ending, encoding in [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")]:
        prompt.write_bytes(f"a{ending}b{ending}".encode(encoding))
        answer = json_of("generate", model, "-f", prompt)
        assert (answer["prompt_tokens"], answer["text"]) == (6, " one")


def test_generate_tells_of_the_context(tmp_path):
    model = scripted_model(tmp_path, ENDLESS)
    result = nybble("generate", model, "-p", ":", "--context", 5)
    assert (result.returncode, result.stdout) == (0, " one one")
    assert "context of 5 tokens is full" in result.stderr
    assert "has 302 tokens, but the context holds 256" in refusal(output_of, "generate", model, "-p", "x" * 300)


def test_nan_logits_are_an_error(tmp_path):
    model = scripted_model(tmp_path, {})
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes().replace(np.float32(1).tobytes(), np.float32("nan").tobytes()))
    assert "NaN" in refusal(output_of, "generate", model, "-p", "x")


@pytest.mark.parametrize(
    "arguments",
    [
        "generate --temperature -1",
        "generate --temperature nan",
        "generate --top-p 1.5",
        "generate -n -1",
        "generate --repetition-penalty 0",
        "generate --context 0",
        "generate -p x -f y",
        "tokenize",
        "tokenize -p x --tools y",
        "embed",
        "bench --new-tokens 1 --shape x=1",
    ],
)
def test_wrong_usage(arguments):
    verb, *options = arguments.split()
    assert nybble(verb, "model", *options).returncode == 2


def test_tokenize_needs_no_weights(tmp_path):
    model = scripted_model(tmp_path, {})
    (model / "model.safetensors").unlink()
    text, messages, tools = (tmp_path / name for name in ("text", "messages", "tools"))
    text.write_bytes(b"a\r\n")
    assert json_of("tokenize", model, "-f", text) == {"ids": [1, 259, 100, 16, 13]}
    assert output_of("tokenize", model, "-f", text, "--no-special") == "259 100 16 13\n"

    messages.write_bytes('\ufeff[{"role": "user",\r\n"content": " <é</s> "}]'.encode())
    tools.write_text('[{"name": "add"}]')
    chat = json_of("tokenize", model, "--messages", messages, "--tools", tools, "--template-vars", '{"greeting": "hi"}')
    assert chat["text"] == "<s>hi[add]u: <é</s> </s>a:"
    assert (chat["ids"].count(1), chat["ids"].count(2)) == (1, 1)
    for content in ("{}", "[", "[]", "[1]", '[{"content": "x"}]'):
        messages.write_text(content)
        assert str(messages) in refusal(output_of, "tokenize", model, "--messages", messages)


def test_chat_answers_once_or_each_line(tmp_path):
    model = scripted_model(tmp_path, COUNTING)
    assert output_of("chat", model, "-p", "hello") == "one two\n"
    result = piped("first\r\n\nsecond", "chat", model)
    assert (result.returncode, result.stdout, result.stderr) == (0, "one two\none two\n", "")

    chat = json.loads(piped("a\nb\n/clear\nc\n/exit\nd\n", "chat", model, "--system", "terse", "--json").stdout)
    first, second, third = chat["answers"]
    assert (first["cached_tokens"], second["cached_tokens"]) == (0, first["prompt_tokens"])
    assert third["prompt_tokens"] == first["prompt_tokens"]
    assert [message["content"] for message in chat["messages"]] == ["terse", "c", "one two"]


def test_chat_survives_the_context(tmp_path):
    model = scripted_model(tmp_path, COUNTING, context=64)
    result = piped(f"a\n{'x' * 100}\nb\nc\nd\n", "chat", model, "--system", "s", "--json")
    chat = json.loads(result.stdout)
    assert [answer.get("text") for answer in chat["answers"]] == ["one two", None, "one two", "one two", "one two"]
    assert [message["content"] for message in chat["messages"] if message["role"] != "assistant"] == list("sbcd")
    assert result.returncode == 1
    assert "the context holds 64" in result.stderr
    assert "oldest exchange is forgotten" in result.stderr


def test_a_chat_forgets_just_enough_exchanges_for_a_paste(tmp_path):
    model = scripted_model(tmp_path, COUNTING, context=1024)
    result = piped("a\n" * 40 + "x" * 800 + "\n", "chat", model, "-n", 8, "--json")
    chat = json.loads(result.stdout)
    exchange = chat["answers"][1]["prompt_tokens"] - chat["answers"][0]["prompt_tokens"]
    assert 8 <= 1024 - chat["answers"][-1]["prompt_tokens"] < 8 + exchange
    assert f"oldest {41 - len(chat['messages']) // 2} exchanges are forgotten" in result.stderr


def test_chat_needs_a_template_and_says_so_before_loading_weights(tmp_path):
    model = scripted_model(tmp_path, {}, template=None)
    (model / "model.safetensors").write_text("damaged")
    assert "no chat template" in refusal(output_of, "chat", model, "-p", "hello")


class Terminal:
    """The command on a pseudo-terminal of its own, so that Ctrl-C is a key."""

    def __init__(self, *arguments):
        self.pid, self.descriptor = pty.fork()
        if self.pid == 0:
            os.execv(NYBBLE, [NYBBLE, *map(str, arguments)])
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            self.exit_code()
        os.close(self.descriptor)

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def read_until(self, text):
        deadline = time.monotonic() + 30
        while text.encode() not in self.unread:
            assert select.select([self.descriptor], [], [], max(0, deadline - time.monotonic()))[0], self.unread[-200:]
            self.unread += os.read(self.descriptor, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def read_to_end(self):
        with contextlib.suppress(OSError):
            while more := os.read(self.descriptor, 65536):
                self.unread += more
        return self.unread.decode()

    def exit_code(self):
        pid, self.pid = self.pid, 0
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.filterwarnings("ignore:.*forkpty")
def test_ctrl_c_stops_the_answer_and_ctrl_d_the_chat(tmp_path):
    with Terminal("chat", scripted_model(tmp_path, ENDLESS, context=10_000_000), "--chunk", 1) as terminal:
        for _ in range(2):
            terminal.read_until("> ")
            terminal.type("go\\\non\n")
            terminal.read_until("one one one")
            terminal.type("\x03")
        terminal.read_until("> ")
        terminal.type("never sent\x03")
        terminal.read_until("Press Ctrl-D")
        terminal.read_until("> ")
        terminal.type("\x04")
        assert terminal.exit_code() == 0


@pytest.mark.filterwarnings("ignore:.*forkpty")
def test_a_line_can_be_edited_and_recalled(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("TERM", "xterm")
    left, up, backspace = "\x1b[D", "\x1b[A", "\x7f"
    long_line = "x" * 5000  # More than a terminal's own line holds.
    with Terminal("chat", scripted_model(tmp_path, COUNTING, context=100_000), "--json") as terminal:
        for keys in (f"模é\t🌍{left}{backspace}{backspace}e\t\n", f"{up}!\n", f"{long_line}\n"):
            terminal.read_until("\n> ")  # Recalling a line may draw the prompt again, without the line break.
            terminal.type(keys)
        terminal.read_until("\n> ")
        terminal.type("/exit\n")
        terminal.read_until("{")
        sent = json.JSONDecoder().raw_decode("{" + terminal.read_to_end())[0]["messages"][::2]
    assert [message["content"] for message in sent] == ["模e\t🌍", "模e\t🌍!", long_line]


def test_ctrl_c_stops_the_reading_of_a_prompt(tmp_path):
    model = scripted_model(tmp_path, COUNTING, context=10_000_000)
    with subprocess.Popen([NYBBLE, "chat", model], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as chat:
        try:
            chat.stdin.write(b"ready?\n")
            assert chat.stdout.readline() == b"one two\n"
            chat.stdin.write(b"x" * 1_000_000 + b"\n")
            for _ in range(30):
                if select.select([chat.stdout], [], [], 1)[0]:
                    break
                chat.send_signal(signal.SIGINT)
            assert chat.communicate(b"again\n", timeout=30)[0] == b"\none two\n"
            assert chat.returncode == 0
        finally:
            chat.kill()


def test_run_bench_and_inspect_need_no_tokenizer(tmp_path):
    model = scripted_model(tmp_path, COUNTING)
    (model / "tokenizer.json").unlink()
    logits = run(model, {"input_ids": np.array([[61, 260, 261]])})["logits"]
    assert logits.argmax(-1).tolist() == [[260, 261, 2]]

    bench = json_of("bench", model, "--prompt-tokens", 20, "--new-tokens", 5, "--depth", 30, "--runs", 1, "--profile")
    milliseconds = 20_000 / bench["prefill_tokens_per_s"] + 5000 / bench["decode_tokens_per_s"]
    assert bench["median_ms"] == pytest.approx(milliseconds)
    assert min(bench["load_ms"], bench["peak_rss_mib"]) > 0
    attention = [step["phase"] for step in bench["profile"] if step["op"].startswith("attention")]
    assert attention == ["prefill", "decode"]
    assert json_of("bench", model, "--runs", 1, "--context", 16)["prompt_tokens"] == 16
    assert json_of("bench", model, "--runs", 1, "--new-tokens", 0)["decode_tokens_per_s"] is None
    assert json_of("bench", model, "--runs", 1, "--shape", "input_ids=2x3")["shapes"] == {"input_ids": [2, 3]}
    assert "context of 256" in refusal(output_of, "bench", model, "--prompt-tokens", 200, "--depth", 100)

    short, long = (json_of("inspect", model, "--context", context) for context in (64, 1024))
    assert (short["context"], long["kv_bytes"]) == (64, 1024 * 2 * 16 * 4)
    assert long["peak_bytes"] - short["peak_bytes"] >= long["kv_bytes"] - short["kv_bytes"] > 0
    assert {"lookup", "attention + rope", "linear + silu + gate"} <= {step["op"] for step in short["steps"]}
    ports = output_of("inspect", model).partition("Steps")[0]
    assert [line.split()[0] for line in ports.splitlines()] == ["Inputs", "input_ids", "Outputs", "logits"]
