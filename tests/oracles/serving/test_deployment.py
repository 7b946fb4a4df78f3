"""With other people's programs: an agent framework, nginx as the manual sets it up, and Chromium."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from command import ROOT
from servers import CHAT, SMOLLM, THINKING_TEMPLATE, Client, random_model, serving, user, wait_until

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=document.title=1> [link](javascript:document.title=1) ![](http://127.0.0.1:9/a.png)"
MARKDOWN = f"""## Primes

A **prime** has *two* divisors, as `7` does. See [more](https://example.org/primes). {HOSTILE}

1. Take a number.
2. Try each divisor:
   - up to its root
   - and no further

```python
def is_prime(n):
    return n > 1 and all(n % d for d in range(2, n))  # <b>
```

| n | prime |
| --- | --- |
| 7 | yes |
"""


def test_an_agent_goes_through_a_whole_tool_loop():
    from agents import (
        Agent,
        ModelSettings,
        OpenAIChatCompletionsModel,
        OpenAIResponsesModel,
        RunConfig,
        Runner,
        function_tool,
    )
    from openai import AsyncOpenAI

    cities = []

    @function_tool
    def weather(city: str) -> str:
        """Gives the weather in a city."""
        cities.append(city)
        return "It is 31 degrees and sunny."

    with serving(SMOLLM) as server:
        for kind in (OpenAIChatCompletionsModel, OpenAIResponsesModel):
            model = kind(SMOLLM, AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none"))
            settings = ModelSettings(tool_choice="weather", max_tokens=60)
            agent = Agent(name="helper", model=model, tools=[weather], model_settings=settings)
            cities.clear()
            result = Runner.run_sync(
                agent, "What is the weather in Paris?", run_config=RunConfig(tracing_disabled=True)
            )
            assert cities == ["Paris"]
            assert "31" in result.final_output


@contextmanager
def nginx(folder, ports):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/server.md").read_text(), re.DOTALL)[1]
    addresses = iter(f"127.0.0.1:{replica}" for replica in ports)
    site = re.sub(r"10\.0\.0\.\d+:8080", lambda _: next(addresses), site).replace(
        "listen 80", f"listen 127.0.0.1:{port}"
    )
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temporary} {site} }}"
    )
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "errors.log"]) as process:
        try:
            wait_until((folder / "nginx.pid").exists, seconds=10)
            yield Client(port)
        finally:
            process.kill()


def test_behind_nginx_a_conversation_keeps_its_replica_and_outlives_it(tmp_path):
    folder = random_model(tmp_path / "model", context=16384)

    def ask(name):
        body = {"messages": user(f"{name} " * 40), "max_tokens": 8, "logprobs": True}
        response = proxy.ask(CHAT, body, {"X-Conversation": name, "Authorization": "Bearer key"})
        assert response.status == 200
        return re.search(r'"choices":(.*),"usage".*"cached_tokens":(\d+)', response.text).groups()

    names = [f"chat{index}" for index in range(24)]
    options = (folder, "--api-key", "key", "--log-requests")
    with serving(*options) as first, serving(*options) as second, nginx(tmp_path, [first.port, second.port]) as proxy:
        answers = [ask(name)[0] for name in names]
        assert all(int(ask(name)[1]) > 200 for name in names)
        assert CHAT in first.log() and CHAT in second.log()
        second.process.kill()
        second.process.wait()
        assert [ask(name)[0] for name in names] == answers


@pytest.fixture
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for argument in ("--headless", "--no-sandbox", "--window-size=1000,900", "--disable-background-networking"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.find = lambda selector: driver.find_elements("css selector", selector)
        yield driver


def force_answers(browser, **fields):
    """Adds fields to the page's requests, so that a random model writes what the test needs."""
    browser.execute_script(
        """const fields = arguments[0];
        window.plainFetch ??= window.fetch;
        const extended = (body) => body && JSON.stringify({...JSON.parse(body), ...fields});
        window.fetch = (path, options) => window.plainFetch(path, {...options, body: extended(options.body)});""",
        fields,
    )


def test_the_page_chats_and_keeps_text_as_text(tmp_path, browser):
    plain, thinker = random_model(tmp_path / "plain"), random_model(tmp_path / "thinker", THINKING_TEMPLATE, 65536)
    with serving(plain, thinker, "--api-key", "key") as server:
        browser.get(server.url)
        wait_until(lambda: browser.find("#key")[0].is_displayed())
        browser.find("#key")[0].send_keys("key\n")
        wait_until(lambda: [option.text for option in browser.find("#model option")] == ["plain", "thinker"])
        browser.find("#model option")[1].click()

        force_answers(browser, regex=re.escape(MARKDOWN), reasoning_budget=40)
        browser.find("#prompt")[0].send_keys(f"{HOSTILE}\n")
        wait_until(lambda: browser.find("td") and browser.find("#send")[0].is_displayed())
        browser.save_screenshot(tmp_path / "page.png")
        texts = {
            tag: [node.text for node in browser.find(f".content {tag}")]
            for tag in ("h3", "strong", "em", "ol ul li", "td")
        }
        assert texts == {
            "h3": ["Primes"],
            "strong": ["prime"],
            "em": ["two"],
            "ol ul li": ["up to its root", "and no further"],
            "td": ["7", "yes"],
        }
        assert browser.find("pre code")[0].text.endswith("# <b>")
        assert browser.find(".user")[0].text == HOSTILE
        assert HOSTILE in browser.find(".content")[0].text
        assert [link.get_attribute("href") for link in browser.find("a")] == ["https://example.org/primes"]
        assert (browser.title, browser.find("img")) == ("nybble", [])
        assert not browser.find(".reasoning > div")[0].is_displayed()
        browser.find("summary")[0].click()
        assert browser.find(".reasoning > div")[0].text
        assert re.fullmatch(r"\d+ tokens · [\d.]+ tokens/s", browser.find(".speed")[0].text)

        force_answers(browser, ignore_eos=True, regex="[a-z ]{50000}", reasoning_budget=0)
        browser.find("#prompt")[0].send_keys("Go on.\n")
        wait_until(lambda: len(browser.find(".content")) == 2 and browser.find(".content")[1].text)
        browser.find("#stop")[0].click()
        wait_until(lambda: browser.find(".speed")[1].text.endswith("stopped"))

        force_answers(browser, temperature=-1)
        browser.find("#prompt")[0].send_keys("Again.\n")
        wait_until(lambda: "temperature" in browser.find("#problem")[0].text)
        assert browser.find("#prompt")[0].get_attribute("value") == "Again."
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map((entry) => entry.name)")
        assert all(name.startswith(server.url) for name in fetched)
        assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []
