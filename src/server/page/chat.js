import { element, renderMarkdown } from "./markdown.js";

const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
// Behind a proxy, this lets all of a chat's turns go to the replica that has its prefix.
const newChat = () => ({ id: Math.random().toString(36).slice(2), messages: [] });
let chat = newChat();
let running = null;

function showProblem(message) {
  page.problem.textContent = message;
  page.problem.hidden = !message;
}

async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json", "X-Conversation": chat.id };
  if (page.key.value) headers.Authorization = `Bearer ${page.key.value}`;
  const response = await fetch(path, { ...options, headers });
  page["key-form"].hidden = response.status !== 401;
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered ${response.status}.`);
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
  throw new Error("The connection broke before the answer was complete.");
}

class Answer {
  reasoning = "";
  content = "";
  tokens = 0;
  note = "";

  constructor() {
    this.reasoningNode = element("div");
    const summary = element("summary", {}, ["Reasoning"]);
    this.fold = element("details", { className: "reasoning", hidden: true }, [summary, this.reasoningNode]);
    this.contentNode = element("div", { className: "content" });
    this.speed = element("div", { className: "speed" }, ["Reading…"]);
    this.node = element("div", { className: "message assistant" }, [this.fold, this.contentNode, this.speed]);
  }

  add({ error, choices, usage }) {
    if (error) throw new Error(error.message);
    const { delta, finish_reason: reason } = choices[0] ?? {};
    if (delta?.content || delta?.reasoning_content) {
      this.lastTime = performance.now();
      this.firstTime ??= this.lastTime;
      this.tokens++;
      this.reasoning += delta.reasoning_content ?? "";
      this.content += delta.content ?? "";
    }
    if (usage) this.tokens = usage.completion_tokens;
    if (reason === "length") this.note = "cut short";
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const { scrollHeight, scrollTop, clientHeight } = page.scroller;
    const followsEnd = scrollHeight - scrollTop - clientHeight < 80;
    this.fold.hidden = !this.reasoning;
    this.reasoningNode.textContent = this.reasoning;
    // Blocks that have not changed stay, so that a selection in them survives.
    const fresh = renderMarkdown(this.content);
    const shown = [...this.contentNode.children];
    fresh.forEach((node, index) => {
      if (!shown[index]) this.contentNode.append(node);
      else if (!shown[index].isEqualNode(node)) shown[index].replaceWith(node);
    });
    for (const node of shown.slice(fresh.length)) node.remove();

    const seconds = (this.lastTime - this.firstTime) / 1000;
    const rate = seconds > 0 ? `${((this.tokens - 1) / seconds).toFixed(1)} tokens/s` : "";
    this.speed.textContent = [`${this.tokens} tokens`, rate, this.note].filter(Boolean).join(" · ");
    if (followsEnd) page.scroller.scrollTop = page.scroller.scrollHeight;
  }
}

function setRunning(controller) {
  running = controller;
  page.send.hidden = Boolean(running);
  page.stop.hidden = !running;
}

async function send(text) {
  const { messages } = chat;
  const question = { role: "user", content: text };
  const questionNode = element("div", { className: "message user" }, [text]);
  const answer = new Answer();
  page.messages.append(questionNode, answer.node);
  page.scroller.scrollTop = page.scroller.scrollHeight;
  showProblem("");
  setRunning(new AbortController());
  const body = JSON.stringify({
    model: page.model.value,
    messages: [...messages, question],
    stream: true,
    stream_options: { include_usage: true },
  });
  try {
    const response = await request("v1/chat/completions", { method: "POST", body, signal: running.signal });
    for await (const event of events(response)) answer.add(event);
  } catch (error) {
    if (error.name === "AbortError") answer.note = "stopped";
    else showProblem(error.message);
  }
  setRunning(null);
  answer.draw();
  if (answer.tokens > 0) {
    messages.push(question, { role: "assistant", content: answer.content, reasoning_content: answer.reasoning || null });
  } else if (questionNode.isConnected) {
    // The question goes back to be edited, or sent again.
    questionNode.remove();
    answer.node.remove();
    page.prompt.value ||= text;
  }
}

async function listModels() {
  try {
    const { data } = await (await request("v1/models")).json();
    const chatty = data.filter((model) => (model.task ?? "generate") === "generate");
    page.model.replaceChildren(...chatty.map((model) => new Option(model.id)));
    showProblem(chatty.length ? "" : "This server has no model that generates text.");
  } catch (error) {
    showProblem(page["key-form"].hidden || page.key.value ? error.message : "");
  }
  page.model.hidden = page.model.length === 0;
}

page.composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = page.prompt.value.trim();
  if (!text || running) return;
  page.prompt.value = "";
  send(text);
});

page.prompt.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  page.composer.requestSubmit();
});

page["key-form"].addEventListener("submit", (event) => {
  event.preventDefault();
  listModels();
});

page.stop.addEventListener("click", () => running?.abort());

page.clear.addEventListener("click", () => {
  running?.abort();
  chat = newChat();
  page.messages.replaceChildren();
  showProblem("");
  page.prompt.focus();
});

listModels();
