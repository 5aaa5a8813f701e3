"""Reads a page's code blocks, each with the output that the page shows for it."""

import re
from dataclasses import dataclass

from harness.programs import ROOT
from markdown_it import MarkdownIt

PAGES = [
    "README.md",
    "examples/README.md",
    *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md")),
]


@dataclass
class Block:
    place: str
    # sh, python, cmake, cpp, or json for a model file.
    language: str
    code: str
    shown: str = ""
    shown_as_json: bool = False


def read_blocks(page):
    """Output is a `text` block, a `json` block right after a command, the rest of a `console`
    block, or the comment after a `print`. A block with no language is a picture or a formula.
    """
    blocks = []
    tokens = MarkdownIt().parse((ROOT / page).read_text())
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.type not in ("fence", "code_block"):
            continue
        place, language, code = f"{page}:{token.map[0] + 1}", token.info, token.content
        if language == "text" or (language == "json" and previous.info == "sh"):
            blocks[-1].shown, blocks[-1].shown_as_json = code, language == "json"
        elif language == "console":
            for exchange in re.split(r"(?m)^\$ ", code)[1:]:
                blocks.append(Block(place, "sh", *exchange.split("\n", 1)))
        elif language == "python":
            printed = re.findall(r"(?m)^print\(.*\)  # (.*\n)", code)
            blocks.append(Block(place, language, code, "".join(printed)))
        elif language in ("sh", "cmake", "cpp", "json"):
            blocks.append(Block(place, language, code))
        else:
            runnable = language or re.match(r"viterbi|scripts/|\.venv/|pip |\$ ", code)
            assert not runnable, f"{place}: fence this block with a language that can be run"
    return blocks
