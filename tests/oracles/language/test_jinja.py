"""The template language, construct by construct, against jinja2."""

import pytest
from chats import JINJA, Chat, render_with_jinja, say, tokenize, write_model
from command import refusal
from jinja2 import TemplateError

CHAT = Chat(
    [say("user", "Hi")],
    variables={
        "s": " héllo, Wörld 🌍\n",
        "n": [3, 1, 2],
        "d": {"b": 1, "a": [1.0, None, True], "items": "x", "é": {"<": "'\"\\\x01\x7f\u2028"}},
        "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 20, "pet": "cat"}, {"name": "Cy", "age": 30}],
        "reals": [0.1, -0.0, 1e15, 1e16, 1e-4, 1e-5, 123456789.125, 5e-324, 1.7e308, 100.0],
        "big": 10**30,
    },
)

# One expression a line. Each is printed inside a list, which shows its type too.
EXPRESSIONS = {
    "literals": r"""
        none, None, true, False, 1_000, 0x1F, 0o17, 0b11, 1.5e3, 1e-2, (), (1,), (1, 2), [1, 2,], {'a': {1: 2}}
        'a' "b", 'it\'s', "\"", '\n\t\\\x41\u00e9\U0001F30D\101', '}}', '%}', "'\"", '\x00\x7f\xa0\xad\u200b'
        s, d, reals, big, missing, {1: 'a', 1.0: 'b', true: 'c'}, {(1, 2): 3}[(1, 2)]
    """,
    "operators": r"""
        1 + 2 * 3 - 4, 7 / 2, 4 / 2, 7 // 2, -7 // 2, 7 // -2, -7 % 3, 7 % -3, 7.5 // 2, -7.5 % 2, true + true
        2 ** 10, 2 ** -1, 2 ** 3 ** 2, -2 ** 2, 2 ** 0.5, +3, - -3, 0.1 + 0.2, -n[0] | abs
        'a' ~ 1 ~ none ~ missing ~ [1], 'a' + 'b' ~ 2 * 3, 'ab' * 2, 2 * [0], 'a' * -1, [1] + [2], (1,) + (2,)
        1 < 2 < 3, 1 < 3 < 2, 1 == 1.0, 1 == true, '1' == 1, [1] == (1,), [1, 2] < [1, 3], 'Z' < 'a' < 'é', d == d
        none == missing, missing == absent, missing != 1, {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, big == big
        'll' in s, '' in '', 4 not in n, 'a' in d, 1 in missing, missing in n, 'a' in d.keys(), not 1 in n
        0 or '' or 'x', 1 and [], none or missing, not not s, 1 if 0 else 2 if 0 else 3, 1 if 0, 0 and missing.x
        big > 1, big < 1.5, -1 < big, big != 0
    """,
    "access": r"""
        n[0], n[-1], n[3], n[-4], n.0, n[true], n['a'], s[2], s[-2], d.a.0, d['é']['<'], d['items'], d.zz, d[1], none.x
        n[1:], n[:-1], n[::-1], n[5:], n[-9:9], n[2:0:-1], n[none:2], s[2:7], s[::-2], s[-3:], s[9:2:-3], ''[::-1]
        d.items is callable, d.update is defined, n.append is defined, s.__class__ is defined, s.content is defined
        d.get('b'), d.get('z'), d.get('z', 5), d.keys(), d.values(), d.items(), d.copy(), n.index(2), n.count(1)
    """,
    "string methods": r"""
        s.strip(), s.lstrip(), s.rstrip(), s.strip(' h\n🌍'), s.lstrip(''), '\x1c\x85\u3000a\u200b'.strip()
        s.split(), s.split('l'), s.split(none, 1), s.rsplit('l', 1), s.rsplit(maxsplit=1), ''.split(), ''.split(',')
        'a\r\nb\rc\x0bd\n\n'.splitlines(), 'a\r\nb'.splitlines(true), s.partition(','), s.rpartition('?')
        s.startswith(' h'), s.startswith(('x', ' ')), s.endswith('🌍', 0, -1), s.startswith('', 99)
        s.find('l'), s.rfind('l'), s.find('l', 5), s.find('?'), s.index('ö'), s.count('l'), s.count('')
        s.replace('l', 'L'), s.replace('l', '', 2), 'é🌍'.replace('', '-'), s.removeprefix(' h'), s.removesuffix('\n')
        s.upper(), s.lower(), s.title(), "they're ß".title(), 'éA'.capitalize(), 'ßǆﬁ'.upper(), 'ΟΔΟΣ İ'.lower()
        'a'.center(4, '*'), 'ab'.center(5), 'é'.ljust(3), 'é'.rjust(3, '.'), '-5'.zfill(4), '-'.join(d)
        '12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' '.isspace(), 'a1'.islower(), 'é'.isascii()
    """,
    "formats": r"""
        '%s and %r' % ('é', 'é'), '%d%%' % 5.9, '%5s|%-5s|%05d|%+.2f|%x|%e' % ('a', 'b', -42, 2.675, 255, 1e5)
        '%(b)s' % d, '%s' % n, '%.2s' % s, '%s-%s' | format(1, none), '%(a)s' | format(a=1), '%g' % 1e-5
        '{} {}'.format(1, n), '{1}{0}{x!r}'.format('a', 'b', x='c'), '{{{}}}'.format(missing)
        '{:>4}|{:*^6}|{:04d}|{:,}|{:.3f}|{:.1%}'.format('a', 'é', 7, 1234567, 2, 0.256)
        strftime_now('%d %b %Y'), strftime_now('%Y-%m-%d %H:%M:%S %A %B %-d %% é'), strftime_now is defined
    """,
    "filters of text and numbers": r"""
        s | trim, 'xax' | trim('x'), none | trim, missing | trim, 5 | string, n | string, s | length, missing | length
        s | upper, s | lower, "they're (a-b)" | title, 'aB' | capitalize, 'a' | center(5), s | wordcount
        s | replace('l', 1), s | replace('l', '', 1), 'one two three four' | truncate(9, leeway=0), s | reverse
        'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb' | indent('> ', blank=true), '' | indent(first=true)
        missing | default('x'), none | default('x'), '' | default('x', true), missing | d, 0 | d(1, boolean=true)
        '42' | int, ' 4.9 ' | int, 'x' | int(7), 'ff' | int(base=16), -3.9 | int, none | int, true | int, 1e20 | int
        '1.5' | float, 'x' | float, 2 | float, '-inf' | float | string, big | float, -2.5 | abs
        2.5 | round, 2.675 | round(2), 1250 | round(-2), 2.1 | round(0, 'ceil'), 2.99 | round(1, 'floor'), 3 | round
        '<&>\'"' | e, '<' | safe | e, '<' | safe | forceescape, '<' + '>' | safe, '<' ~ '>' | safe, '<' | safe | trim
        ('<' | safe).replace('<', '>'), ('a<b' | safe).split('<'), ('<' | safe).join(['>', '>']), '%s' | safe % '<'
        ('{}<' | safe).format('<'), '%s' | safe | format('<'), '<' | safe | replace('<', '>'), ('a' | safe).center(3)
    """,
    "tojson": r"""
        d | tojson, reals | tojson, big | tojson, s | tojson, none | tojson, (1, 2) | tojson
        d | tojson(indent=2), [[], {}] | tojson(indent=4), n | tojson(indent=0), n | tojson(indent='\t')
        s | tojson(ensure_ascii=true), d | tojson(true), d | tojson(sort_keys=true, separators=(',', ':'))
        {1: 2, none: 3, 1.5: 4, false: 5} | tojson, {'get': 1, 'pop': 2} | tojson, ('nan' ~ missing) | float | tojson
    """,
    "filters of lists": r"""
        n | first, n | last, [] | first, [] | last, s | first, d | first, d | last, s | list, d | list, missing | list
        n | join, n | join(', '), people | join('+', attribute='name'), n | sum, people | sum('age'), n | count
        n | min, n | max, [] | max, ['a', 'B'] | max, people | max(attribute='age'), n | reverse | list
        n | sort, n | sort(true), people | sort(attribute='name'), people | sort(attribute='age,name', reverse=true)
        d | dictsort, {'a': 2, 'B': 1} | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value'), d | items | list
        ['a', 'A', 'b'] | unique | list, people | unique(attribute='age') | list, n | batch(2, 0) | list
        people | map(attribute='pet') | list, people | map(attribute='pet', default='-') | list, none | map('e') | list
        n | map('string') | map('replace', '1', 'x') | list, [d] | map(attribute='a.0') | list, missing | items | list
        n | select('odd') | list, n | reject('gt', 1) | list, [0, 1, ''] | select | list, n | select('in', [1]) | first
        people | selectattr('pet') | list, people | rejectattr('age', 'equalto', 30) | list, 1 if [] | select else 0
        people | selectattr('pet', 'undefined') | list, range(3) | list, range(5, 0, -2) | list, range(4)[1:] | list
        dict(a=1), dict(d, b=2), dict([('a', 1)])
    """,
    "tests": r"""
        1 is odd, 1 is not even, 9 is divisibleby 3, 9 is divisibleby(2), 1 is in n, 1 is eq 1, 1 is lt 2, 1 is ge(2)
        'a' is lower, 'a' is upper, none is sameas none, 0 is sameas false, '' | safe is escaped, range is callable
        s is string and 1, n | length is odd, not missing is defined, 1 if s is defined else 2
    """,
}
KINDS = "defined undefined none string mapping boolean integer float number true false iterable sequence"
VALUES = "missing, none, true, false, 0, 1.0, big, '', [], (), {}, d.keys(), range(1), n | select, namespace()"

STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a \n {%- if true -%} \n b {{- 1 -}} \n c {%+ endif +%}\nd\n\n",
    "a\r\n\t{# note #}\r\nb\rc {#- note -#} d\n  {{ 1 }}\n e {% if 1 %} f{% endif %} \n  {%+ if 1 %}{% endif %}",
    "  {% raw %}\n {{ a }} {% b %}\n  {% endraw %}\nc {%- raw -%} d {%- endraw -%} e { } {",
    "{{ {'a': {'b': 1}} }}{{ 1, 2 }}{{ 'a\r\nb' }}{{ none }}{{ missing }}{{ true }}",
    "{% for x in [0, 1, 2] %}{% if x == 0 %}a{% elif x == 1 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for x in n %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop.nextitem, loop.cycle('a', 'b'), loop.changed(x > 2), loop.depth, loop | length] }}"
    "{% endfor %}",
    "{% for x in n if x > 1 %}{{ loop.index }}/{{ loop.length }}{{ loop.last }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for x in missing %}a{% endfor %}",
    "{% for x in 'é🌍' %}{{ x }}.{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for (a, b), c in [[[1, 2], 3]] %}{{ b }}{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 5 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else x ~ loop.depth }}{% endfor %}",
    "{% for x in n %}{% set outer = loop %}{% for y in n %}{{ outer.index }}{{ loop.index }}{% endfor %}{% endfor %}",
    "{% set x = 0 %}{% for y in n %}{{ x }}{% set x = y %}{{ x }}{% endfor %}{{ x }}{{ y }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set a, b = 1, 2 %}{{ b }}{% set n = n[1:] %}{{ n }}",
    "{% for x in [1] %}{{ s }}{% endfor %}{% set s = 1 %}{{ s }}",
    "{% set ns = namespace(sum=0) %}{% for x in n %}{% set ns.sum = ns.sum + x %}{% endfor %}{{ ns.sum }}{{ ns.no }}",
    "{% set ns = namespace({'a': 1}) %}{% set ns.a, ns.b = 2, 3 %}{% set ns.c %}x{% endset %}{{ [ns['a'], ns.c] }}",
    "{% set x | trim | upper %} a{{ 1 }} {% endset %}{{ x }}{% filter replace('a', 'b') %}a{% endfilter %}",
    "{% with a = 1, s = s | length %}{{ a }}{{ s }}{% endwith %}{{ a }}",
    "{% macro m(a, b=a * 2, c=none) %}{{ [a, b, c] }}{% endmacro %}{{ m(1) }}{{ m(1, c=3) }}"
    "{{ m(*n) + m(**{'a': 5}) }}",
    "{% macro m(a) %}{{ [a, varargs, kwargs] }}{% endmacro %}{{ m() }}{{ m(1, 2, x=3) }}",
    "{% macro f(k) %}{{ k }}{{ g(k - 1) if k }}{% endmacro %}{% macro g(k) %}{{ f(k) }}{% endmacro %}{{ f(30) }}",
    "{% set x = 1 %}{% macro m() %}{{ x }}{{ y }}{% endmacro %}{% set x = 2 %}{% for y in n %}{{ m() }}{% endfor %}",
    "{% macro m() %}({{ caller(1) }}){% endmacro %}{% call(x) m() %}{{ x }}{{ s }}{% endcall %}",
    "{% set once = n | select %}{{ once | first }}{{ once | list }}{{ once | list }}",
    "{% set comma = joiner() %}{% for x in n %}{{ comma() }}{{ x }}{% endfor %}",
    "{% generation %}{% set x = 1 %}a{% endgeneration %}{{ x }}{% if false %}{{ 1 | nothing }}{% endif %}",
]

FAULTS = """
    missing.x; missing[0]; missing(); missing + 1; missing < 1; missing | tojson; 'a' + 1; 'a' + none
    'a' + n; n + (1,); 1 / 0; missing | int; 1 % 0; 'a' < 1; 1 in 'a'; 'a' in none; none | length; none | list
    n[::0]; big[1:]
    n.append(1); d.update({}); d.pop('b'); s.index('?'); s.split(''); '-'.join(n); n | select | length; n | items | list
    d.keys() | tojson; '%d' % 'a'; '%s %s' % 1; '{} {}'.format(1); range(200000); {[]: 1}; s | trim(1, 2); 1 +; (1; 'a
"""


def assert_renders_as_jinja(folder, template):
    write_model(folder, template)
    assert tokenize(folder, CHAT)["text"] == render_with_jinja(JINJA.from_string(template), CHAT), template


@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_expressions(tmp_path, topic):
    for line in EXPRESSIONS[topic].strip().splitlines():
        assert_renders_as_jinja(tmp_path, "{{ [" + line + "] }}")


def test_every_kind_of_value(tmp_path):
    answers = ", ".join(f"x is {kind}" for kind in KINDS.split())
    assert_renders_as_jinja(tmp_path, "{% for x in [" + VALUES + "] %}{{ [not x, " + answers + "] }}\n{% endfor %}")


@pytest.mark.parametrize("template", STATEMENTS, ids=range(len(STATEMENTS)))
def test_statements(tmp_path, template):
    assert_renders_as_jinja(tmp_path, template)


def test_what_jinja_refuses_is_refused(tmp_path):
    for expression in ";".join(FAULTS.strip().splitlines()).split(";"):
        template = "\n{{ " + expression + " }}"
        with pytest.raises((TemplateError, ArithmeticError, LookupError, TypeError, ValueError)):
            render_with_jinja(JINJA.from_string(template), CHAT)
        write_model(tmp_path, template)
        assert "chat_template.jinja: line 2: " in refusal(tokenize, tmp_path, CHAT), expression
