"""Users' text, written so that it stays text in Markdown and in LaTeX."""

import re

_LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_"},
    "\\": r"\textbackslash{}", "{": r"\textbraceleft{}", "}": r"\textbraceright{}", "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip


def markdown_text(words: str) -> str:
    """One line that cannot turn into a link, a picture, code, HTML, a heading or a table's cell."""
    return re.sub(r"[\\*\[\]<>#|&~$`]|(?<!\w)_|^[-+=]", r"\\\g<0>", " ".join(words.split()))


def latex_text(words: str) -> str:
    """One line with no command in it. Braces are spelt out, because BibTeX counts even escaped ones."""
    return "".join(_LATEX.get(character, character) for character in " ".join(words.split()))
