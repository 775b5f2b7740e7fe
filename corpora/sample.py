"""Write the synthetic treebank that `treecompress demo` and the examples in the docs use.

    python corpora/sample.py treecompress/experiments

The trees are drawn from the small English-like grammar below, which was written for this project. What
follows a hyphen in a symbol is hidden from the trees, so an induced PCFG meets real ambiguity.
"""

import argparse
import random
from pathlib import Path

SPLITS = {"train": 800, "dev": 150}
LONGEST = 25

RULES = {
    "TOP": "85 S-main | 6 SQ | 4 SBARQ | 3 FRAG | 2 S-order",
    "S-main": """60 NP-subject VP-tensed . | 9 PP-verb , NP-subject VP-tensed .
        | 5 ADVP , NP-subject VP-tensed . | 8 SBAR-adverb , NP-subject VP-tensed .
        | 8 S , CC S . | 5 NP-subject ADVP VP-tensed .""",
    "S": "1 NP-subject VP-tensed",
    "S-order": "3 VP-base . | 1 INTJ , VP-base .",
    "S-to": "1 VP-to",
    "SQ": "1 MD NP-subject VP-base .-ask",
    "SQ-inner": "1 MD NP-subject VP-bare",
    "SBARQ": "1 WHADVP SQ-inner .-ask",
    "FRAG": "2 NP-object . | 1 ADJP . | 1 PP-verb .",
    "SBAR-adverb": "3 IN-clause S | 1 WHADVP S",
    "SBAR-that": "3 IN-that S | 1 S",
    "SBAR-relative": "1 WHNP S-gap",
    "S-gap": "1 VP-tensed",
    "NP-subject": """30 PRP | 45 NP-base | 10 NP-name | 9 NP-base PP-noun | 3 NP-name CC NP-name
        | 3 NP-name , NP-base ,""",
    "NP-object": """55 NP-base | 8 NP-name | 20 NP-base PP-noun | 8 NP-base SBAR-relative
        | 6 NP-base CC NP-base | 3 NP-base VP-ing""",
    "NP-base": """34 DT NN | 17 DT JJ NN | 6 DT NN NN | 10 NNS | 8 JJ NNS | 7 PRP$ NN | 4 CD NNS | 2 QP NNS
        | 4 DT ADJP-long NN | 4 NP-owner NN | 2 DT JJ JJ NN | 2 DT VBG NN""",
    "NP-name": "3 NNP | 1 NNP NNP",
    "NP-owner": "1 NNP POS | 1 DT NN POS",
    "QP": "1 RB-about CD",
    "VP-tensed": """30 VBD-object NP-object | 14 VBD-object NP-object PP-verb | 10 VBD-alone PP-verb
        | 5 VBD-alone | 4 VBD-alone ADVP | 8 VBD-say SBAR-that | 8 VBZ ADJP | 4 VBZ VP-ing | 9 MD VP-base
        | 5 VBD-try S-to | 3 VBD-object PRT NP-object
        | 3 VP-tensed CC VP-tensed | 3 VBD-object NP-object SBAR-adverb""",
    "VP-base": "6 VB NP-object | 3 VB NP-object PP-verb | 1 VB PRT NP-object | 2 VP-bare",
    "VP-bare": "2 VB | 1 VB PP-verb",
    "VP-to": "1 TO VP-base",
    "VP-ing": "2 VBG NP-base | 1 VBG PP-verb",
    "PP-verb": "1 IN-verb NP-object",
    "PP-noun": "1 IN-noun NP-object",
    "ADJP": "3 JJ | 2 ADJP-long | 1 JJ PP-noun",
    "ADJP-long": "2 RB-degree JJ | 1 JJ CC JJ",
    "ADVP": "4 RB | 1 RB-degree RB",
    "PRT": "1 RP",
    "INTJ": "1 UH",
    "WHNP": "1 WDT",
    "WHADVP": "1 WRB",
}
WORDS = {
    "DT": "the a this that every some no another",
    "NN": """cat dog boat river garden teacher map light letter market bridge watch engine farmer window song
        harbour lantern paint basket mountain ladder painter station orchard violin kettle meadow whistle
        compass chimney blanket cellar saddle thimble anchor quarry parcel""",
    "NNS": """birds children stones books sailors apples roads clouds lights horses bells maps candles
        neighbours baskets wagons feathers pebbles ribbons""",
    "NNP": "Alder Brook Cedar Dale Elm Fern Glen Hazel Ivy Juniper Larch Maple Olive Rowan",
    "JJ": """old small quiet green light heavy bright narrow early clean warm distant gentle hollow curious
        wooden careful restless golden famous""",
    "PRP": "she he they we it you",
    "PRP$": "her his their our",
    "CD": "two three five 12 40 300",
    "VBD-object": "saw found carried painted opened followed moved lifted cleaned mended counted folded",
    "VBD-alone": "slept waited walked moved arrived laughed opened wandered rested",
    "VBD-say": "said thought knew saw noticed hoped",
    "VBD-try": "tried wanted hoped promised",
    "VBZ": "is seems stays",
    "VB": "see find watch paint carry light clean move open map follow mend",
    "VBG": "watching carrying painting moving following singing",
    "MD": "can will should might",
    "IN-verb": "in with on after to near before under",
    "IN-noun": "of with in from near",
    "IN-clause": "because after before while if",
    "IN-that": "that",
    "RB": "often slowly then early quietly again gladly",
    "RB-degree": "very rather quite",
    "RB-about": "about nearly",
    "RP": "up out in",
    "CC": "and or but",
    "TO": "to",
    "POS": "'s",
    "UH": "please well",
    "WDT": "that which",
    "WRB": "when where why",
    ",": ",",
    ".": ".",
    ".-ask": "?",
}


def draw(symbol: str, generator: random.Random) -> tuple[str, int]:
    """A bracketed tree and its number of words."""
    label = symbol.split("-")[0]
    if symbol in WORDS:
        words = WORDS[symbol].split()
        (word,) = generator.choices(words, [place**-1.4 for place in range(2, len(words) + 2)])
        return f"({label} {word})", 1
    options = [option.split() for option in RULES[symbol].split("|")]
    ((_, *children),) = generator.choices(options, [int(option[0]) for option in options])
    if len(children) == 1 and children[0].split("-")[0] == label:  # a choice between kinds of one phrase
        return draw(children[0], generator)
    texts, lengths = zip(*(draw(child, generator) for child in children))
    return f"({label} {' '.join(texts)})", sum(lengths)


def treebank(split: str) -> str:
    generator, lines = (
        random.Random(split),
        [";; Synthetic trees, drawn from the grammar in corpora/sample.py."],
    )
    while len(lines) <= SPLITS[split]:
        text, length = draw("TOP", generator)
        if length <= LONGEST:
            lines.append(text)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    arguments.add_argument("folder", type=Path)
    folder = arguments.parse_args().folder
    for name in SPLITS:
        (folder / f"{name}.mrg").write_bytes(treebank(name).encode())
