// A small template for each way in which a family of models writes an assistant's turn.
#pragma once

#include <map>
#include <string>

namespace nybble::answers {

// `turn` sees the message as m.
inline std::string with_turn(const std::string& turn, const std::string& prompt = "") {
  return "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|turn|>{{ m.role }}"
         "{% if m.role == 'assistant' %}" +
         turn +
         "{% else %} {{ m.content }}{% endif %}<|im_end|>{% endfor %}"
         "{% if add_generation_prompt %}<|turn|>assistant" +
         prompt + "{% endif %}";
}

// `call` sees a call as c, and its function as f.
inline std::string each_call(const std::string& opening, const std::string& call, const std::string& between,
                             const std::string& closing) {
  return "{{ m.content }}{% if m.tool_calls %}" + opening + "{% for c in m.tool_calls %}{% set f = c.function %}" +
         call + "{% if not loop.last %}" + between + "{% endif %}{% endfor %}" + closing + "{% endif %}";
}

inline std::map<std::string, std::string> turn_templates() {
  const std::string object = R"({"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }})";
  const std::string each_argument = "{% for key, value in f.arguments.items() %}";
  const std::string bare = "{{ value if value is string else value | tojson }}";
  const std::string thought = R"({{ '<think>\n' + (m.reasoning_content or '') + '\n</think>\n\n' }})";
  const std::string gemma_value =
      R"({% macro show(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }})"
      "{% for k, item in v | dictsort %}{{ k }}:{{ show(item) }}{{ '' if loop.last else ',' }}{% endfor %}}"
      "{% elif v is sequence %}[{% for item in v %}{{ show(item) }}{{ '' if loop.last else ',' }}{% endfor %}]"
      "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}";
  return {
      {"tagged JSON",
       with_turn(thought + each_call("", "<tool_call>\n" + object + "}\n</tool_call>", R"({{ '\n' }})", ""))},
      {"bare JSON", with_turn(each_call("", object + "}", "{{ raise_exception('one') }}", ""))},
      {"a list with ids", with_turn(each_call("[TOOL_CALLS][", object + R"(, "id": "{{ c.id }}"})", ", ", "]"))},
      {"markers alone", with_turn(each_call("", "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}", "", ""))},
      {"XML", with_turn(thought + each_call("",
                                            "<tool_call>\n<function={{ f.name }}>\n" + each_argument +
                                                "<parameter={{ key }}>\n" + bare +
                                                "\n</parameter>\n{% endfor %}</function>\n</tool_call>",
                                            R"({{ '\n' }})", ""),
                        R"({{ '<think>\n' }})")},
      {"keys and values",
       with_turn(each_call("",
                           "<tool_call>{{ f.name }}" + each_argument + "<arg_key>{{ key }}</arg_key><arg_value>" +
                               bare + "</arg_value>{% endfor %}</tool_call>",
                           "", ""))},
      {"Python", with_turn(each_call("<|tool_call_start|>[",
                                     "{{ f.name }}(" + each_argument +
                                         "{{ key }}={{ value | tojson if value is string else value }}{{ '' if "
                                         "loop.last else ', ' }}{% endfor %})",
                                     ", ", "]<|tool_call_end|>"))},
      {"Python, a call on each line",
       with_turn(each_call("<function_calls>",
                           "{{ f.name }}(" + each_argument +
                               "{{ key }}={{ value | tojson }}{{ '' if loop.last else ', ' }}{% endfor %})",
                           R"({{ '\n' }})", "</function_calls>"))},
      {"bare keys", gemma_value + with_turn(each_call(
                                      "", "<|tool_call>call:{{ f.name }}{{ show(f.arguments) }}<tool_call|>", "", ""))},
      {"channels",
       with_turn("{% if m.reasoning_content %}<|channel|>analysis<|message|>{{ m.reasoning_content "
                 "}}<|end|><|start|>assistant{% endif %}"
                 "{% if m.tool_calls %}{% set f = m.tool_calls[0].function %} to=functions.{{ f.name "
                 "}}<|channel|>commentary json<|message|>"
                 "{{ f.arguments | tojson }}{% else %}<|channel|>final<|message|>{{ m.content }}{% endif %}")},
  };
}

}  // namespace nybble::answers
