"""The measures in plain Python, for texts that are made of pieces whose words are known."""

import random
import re
from collections import Counter

STOP_WORDS = ["the", "be", "to", "of", "and", "that", "have", "with"]
PLAIN = [*STOP_WORDS, "The", "other", "river", "stones", "carried", "mountain", "a", "1987"]
SPLIT = [
    "river .", "stones ,", "why ?", "so !", "( river )", "“ stones ”", "well - known", "it 's",
    "river ’s", "1,000", "9:30", "3.14", "example.com", "me@example.com", "https://example.com",
    "U.S.", "e.g.", "Mr.", "J.", "end . Next", "his / her", "3 - 4", "COVID-19", "-5", "@name",
    "# tag", "#", "wait ...", "......", "..", "wait …", "•", "-", "--", "= = =", "$ 5", "50 %",
    "snake_case", "naïve", "nai\u0308ve", "Straße", "ποτάμι", "река", "नदी ।", "河流 。", "𐐀𐐨",
    "😀 😀", "soft\u00adhyphen", "the ,",
]  # fmt: skip
PIECES = {one.replace(" ", ""): one.split(" ") for one in [*PLAIN, *SPLIT]}
"""Each with the words of spaCy's English tokenizer."""


def messy_text(rng: random.Random) -> str:
    """Its habits are drawn first, so that some texts are clean and others fail each rule."""
    odd = rng.sample(sorted(PIECES), rng.choice([1, 3, 30]))
    plain = rng.choice([PLAIN, PLAIN, PLAIN[8:], ["to", "of", "a"]])
    oddness, echo, bullets = (rng.choice([0, 0, 0.1, 0.4, 1]) for _ in range(3))
    endings = rng.sample([" river.", " so!", " 河流。", " wait...", " wait… ", "", " "], 2)
    breaks = rng.sample(["\n", "\n", "\n\n", "\n\n\n", "\r\n", "\r\n\r\n", "\n \n"], 2)
    longest, lines = rng.choice([2, 8, 40]), []
    for _ in range(rng.choice([1, 3, 10, 20])):
        pieces = [
            rng.choice(odd if rng.random() < oddness else plain)
            for _ in range(rng.randint(0, longest))
        ]
        line = rng.choice([" ", " ", "\t", "\u00a0", "  "]).join(pieces) + rng.choice(endings)
        if lines and rng.random() < echo:
            line = rng.choice(lines) + rng.choice(["", "", " " + line])
        lines.append(rng.choice(["- ", " • "]) + line if rng.random() < bullets else line)
    text = "".join(line + rng.choice(breaks) for line in lines)
    return rng.choice([text, text.rstrip(), "\n" + text])


def measures(text: str) -> dict[str, float]:
    text = text.replace("\r\n", "\n")
    every = [word for piece in text.split() for word in PIECES[piece]]
    words = [word for word in every if any(map(str.isalnum, word))]
    lines = text.splitlines()
    filled = [line for line in lines if line]
    written = [line for line in lines if line.strip()]
    paragraphs = [one for one in re.split(r"\n{2,}", text.strip("\n")) if one]
    parts = {
        "mean_word_length": (_size(words), words),
        "hashes_per_word": (text.count("#"), every),
        "ellipses_per_word": (text.count("...") + text.count("…"), every),
        "bullet_lines": (sum(line.lstrip().startswith(("-", "•")) for line in lines), lines),
        "ellipsis_lines": (sum(line.rstrip().endswith(("...", "…")) for line in lines), lines),
        "letter_words": (sum(any(map(str.isalpha, word)) for word in every), every),
        "repeated_paragraphs": (len(_repeats(paragraphs)), paragraphs),
        "repeated_paragraph_chars": (_size(_repeats(paragraphs)), text),
        "repeated_lines": (len(_repeats(filled)), filled),
        "repeated_line_chars": (_size(_repeats(filled)), text),
        **{f"top_{n}gram": (_commonest(every, n), text) for n in range(2, 5)},
        **{f"repeated_{n}grams": (_repeated(every, n), text) for n in range(5, 11)},
        "punctuated_lines": (sum(line[-1] in ".!?。।" for line in written), written),
        "short_lines": (sum(len(line) <= 30 for line in written), written),
        "repeated_text_chars": (_size(_repeats(written)), text.replace("\n", "")),
        "newlines_per_word": (text.count("\n"), every),
    }
    counts = {"words": len(words), "stop_words": len({*words} & {*STOP_WORDS})}
    return counts | {name: part / max(len(whole), 1) for name, (part, whole) in parts.items()}


def _size(texts):
    return sum(map(len, texts))


def _repeats(texts):
    return [text for at, text in enumerate(texts) if text in texts[:at]]


def _commonest(words, n):
    grams = Counter(" ".join(words[at : at + n]) for at in range(len(words) - n + 1))
    return sum(len(gram) * times for gram, times in grams.most_common(1))


def _repeated(words, n):
    seen, total, at = set(), 0, 0
    while at + n <= len(words):
        gram = tuple(words[at : at + n])
        total, at = (total + _size(gram), at + n) if gram in seen else (total, at + 1)
        seen.add(gram)
    return total
