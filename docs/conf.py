"""Settings for the docs site: `sphinx-build -W -c docs . site`.

The site's source is the whole repository, so the relative links that work on GitHub work on the site too.
"""

import inspect
import re
import shutil
import typing
from pathlib import Path

from pygments.lexers import TextLexer
from sphinx.application import Sphinx

import build_c

project = "build-c"
release = build_c.__version__
html_title = f"{project} {release}"
html_theme = "furo"
html_show_copyright = False
html_copy_source = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/**", "tests/**/README.md"]
exclude_patterns = [".*", "site", "tests/stored/*/**"]
myst_heading_anchors = 3
smartquotes = False  # or --flag becomes –flag
default_role = "code"  # single backticks in docstrings

autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
autodoc_member_order = "bysource"
napoleon_use_ivar = True  # attributes as one short list


def add_api(app: Sphinx, name: str, source: list[str]) -> None:
    """Add every public name to the API page: the functions first, then the classes and modules."""
    if name != "docs/api":
        return
    sections = {"Functions": "", "Classes": ""}
    for public in build_c.__all__:
        member = getattr(build_c, public)
        if inspect.ismodule(member):
            sections[f"build_c.{public}"] = f".. automodule:: build_c.{public}\n   :members:\n\n"
        elif inspect.isclass(member):
            sections["Classes"] += f".. autoclass:: build_c.{public}\n   :members:\n\n"
        else:
            sections["Functions"] += f".. autofunction:: build_c.{public}\n\n"
    for title, entries in sections.items():
        source[0] += f"\n{title}\n{'-' * len(title)}\n\n{entries}"


def skip_tuple_fields(app: Sphinx, kind: str, name: str, member: object, skip: bool, options: object) -> bool:
    """Skip the fields of a named tuple, whose docstrings only say "Alias for field number 0"."""
    return skip or (inspect.getdoc(member) or "").startswith("Alias for field")


def add_menu(app: Sphinx, name: str, source: list[str]) -> None:
    """Add the site's menu to the README, with the pages in the order of its section "Manual"."""
    if name.startswith("tests/"):
        source[0] = "---\norphan: true\n---\n" + source[0]  # linked from the manual, but not in the menu
    if name != root_doc:
        return
    pages = re.findall(r"\]\(([\w/-]+)\.md\)", source[0].partition("## Manual")[2])
    guides = [page for page in pages if page.startswith("docs/guides/")]
    reference = [page for page in pages if page.startswith("docs/reference/")]
    others = [page for page in pages if page not in guides + reference]
    for caption, entries in {"Guides": guides, "Reference": [*reference, "docs/api"], "Project": others}.items():
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```", ""])


def show_plain_types(app: Sphinx, member: object, bound: bool) -> None:
    """Show `int | None` in place of `Annotated[int | None, Option(…)]`."""
    function = inspect.unwrap(member) if callable(member) else member
    if inspect.isfunction(function):
        for name, annotation in function.__annotations__.items():
            if typing.get_origin(annotation) is typing.Annotated:
                function.__annotations__[name] = typing.get_args(annotation)[0]


def write_index(app: Sphinx, error: Exception | None) -> None:
    """Copy the front page to the name that web servers look for."""
    if error is None:
        shutil.copyfile(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)  # GitHub knows this language, and Pygments does not
    app.connect("source-read", add_api)
    app.connect("source-read", add_menu)
    app.connect("autodoc-skip-member", skip_tuple_fields)
    app.connect("autodoc-before-process-signature", show_plain_types)
    app.connect("build-finished", write_index)
