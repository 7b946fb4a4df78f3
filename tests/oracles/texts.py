"""Texts on which tokenizers tend to differ."""

import random

# ruff: noqa: RUF001
SENTENCES = [
    "Hello, world! It's 3:45pm; I'd've paid $1,234,567.89, and THEY'RE sure we'Ll do not go. isn't It'ſ",
    "def f(x):\r\n\tif x >= 10**-3:  # why?\n        return {'a': [1, 22, 333, 4444]}/2\n\n\n  \n",
    "camelCaseHTTPServer snake_case kebab-case https://example.org/a?b=c&d=%20 <b>bold</b> `~^|",
    "Größe, Ærø, İstanbul ırmak, ǅungla, naïve cafe\u0301, Tiếng Việt, ﬁne Ⅻ ½ x² №5 ™ Ⓐ",
    "Съешь ещё этих булок. ΟΔΥΣΣΕΥΣ και ο κόσμος. Հայերեն ქართული",
    "我们今天去北京。日本語のテキスト、ｶﾀｶﾅ と ＡＢＣ１２３！「々」 한국어 텍스트 \u1112\u1161\u11ab 𠀀𪚥",
    "مَرْحَبًا بالعالم ١٢٣٤، שָׁלוֹם ﷺ می\u200cخواهم",
    "नमस्ते दुनिया १२३ क़्षि বাংলা தமிழ் สวัสดีครับ น้ำ កាន់តែ አማርኛ བོད་སྐད",
    "🌍🚀 👩\u200d👩\u200d👧 👍🏽 🇫🇷🇩🇪 ❤\ufe0f 1\ufe0f\u20e3 𝐛𝐨𝐥𝐝 “quotes” ‘and’ — dashes…",
    "a\u00a0b\u2003c\u3000d\u2028e\u0085f\u180eg\u200bh\ufeffi\u00adj\x00k\x1cl\x7fm\ufffdn\ue000o▁p Ġq ##r",
]
GAPS = ["", "", " ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", " \n ", "\u00a0", "\u0301", "'", "/"]


def fuzzed(seed, pieces, spellings=()):
    """Scraps of the sentences, runs, and whole and broken `spellings`, with all sorts of gaps."""
    rng, parts = random.Random(seed), []
    for _ in range(pieces):
        sentence = rng.choice(SENTENCES)
        start = rng.randrange(len(sentence))
        choices = [sentence[start : start + rng.randint(1, 12)]] * 4 + [sentence[start] * rng.randint(2, 9)]
        if spellings:
            choices += [rng.choice(spellings), rng.choice(spellings)[:-1]]
        parts += [rng.choice(choices), rng.choice(GAPS)]
    return "".join(parts)
