"""Escaping users' text, so that it stays text in Markdown and in LaTeX."""

import re
import unicodedata

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_"},
    "\\": r"\textbackslash{}", "{": r"\textbraceleft{}", "}": r"\textbraceright{}", "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip
_IN_EVERY_FONT = "ßøØæÆœŒłŁ–—‘’“”…×±°µ†‡§"  # noqa: RUF001
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_GREEK = dict(zip("αβγδεηθλμπρστφψωΓΔΘΛΣΦΩ", (
    "alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "lambda", "mu", "pi", "rho", "sigma", "tau", "phi",
    "psi", "omega", "Gamma", "Delta", "Theta", "Lambda", "Sigma", "Phi", "Omega",
), strict=True))  # fmt: skip


def one_line(text: str) -> str:
    """Join the lines, and spell out each character that would control a terminal or reverse the text after it."""
    return _CONTROL.sub(lambda match: f"[U+{ord(match[0]):04X}]", " ".join(text.split()))


def markdown_text(text: str) -> str:
    """Make one line that cannot become a link, a picture, code, HTML, a heading or a table cell."""
    return re.sub(r"[\\*\[\]<>#|&~$`]|(?<!\w)_|^[-+=]", r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    """Make one line with no command in it. Braces are spelt out, because BibTeX counts even escaped ones."""
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def pdflatex_text(text: str) -> str:
    """Like `latex_text`, but pdfLaTeX can also set it. A letter that its fonts lack appears as its code."""
    escaped = latex_text(unicodedata.normalize("NFC", text))
    escaped = re.sub(r"([-`'])(?=\1)|[!?](?=`)", r"\g<0>{}", escaped)  # these pairs would become other signs
    return re.sub(r"[^ -~]", lambda match: _pdflatex_letter(match[0]), escaped).replace('"', r"\texttt{\char34}")


def _pdflatex_letter(letter: str) -> str:
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if letter in _GREEK:
        return rf"\ensuremath{{\{_GREEK[letter]}}}"
    if letter in _IN_EVERY_FONT or (base.isascii() and len(accents) == 1 and accents[0] in _ACCENTS):
        return letter
    code = f"[U+{ord(letter):04X}]"
    # XeLaTeX and LuaLaTeX define \Umathchar, and can set any letter.
    return rf"\ifdefined\Umathchar {letter}\else{code}\fi{{}}" if letter.isprintable() else code
