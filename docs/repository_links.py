"""A MkDocs hook that lets a page link to any file or folder of the repository, by its ordinary relative path.

MkDocs sees only docs/. So README.md becomes the home page, and whatever else a link reaches becomes a page under
repository/: Markdown as it is, other text as a listing, and a folder as a list of its files. A link to something that
does not exist is left alone, and fails the strict build.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

# Code comes first, so that what looks like a link inside it is passed over.
_CODE_OR_LINK = re.compile(r"(`+).*?\1|\]\((?P<path>[^\s():#]+)(?P<anchor>#[^\s)]*)?\)", re.DOTALL)
_PICTURES = (".jpg", ".png", ".svg")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    docs = Path(config.docs_dir).resolve()
    root = docs.parent
    pending = [root / "README.md", *docs.rglob("*.md")]
    seen = set(pending)

    def relink(match: re.Match[str], source: Path) -> str:
        if not match["path"]:
            return match[0]
        target = ((source if source.is_dir() else source.parent) / match["path"]).resolve()
        if not (target.exists() and target.is_relative_to(root)):
            return match[0]
        if (target / "README.md").exists():
            target /= "README.md"
        if target not in seen and not _in_site(target, docs):
            seen.add(target)
            pending.append(target)
        link = _address(target, docs).relative_to(_address(source, docs).parent, walk_up=True)
        return f"]({link.as_posix()}{match['anchor'] or ''})"

    while pending:
        source = pending.pop()
        address = _address(source, docs).as_posix()
        if source.suffix in _PICTURES:
            files.append(File.generated(config, address, abs_src_path=os.fspath(source)))
            continue
        text = _CODE_OR_LINK.sub(lambda match, source=source: relink(match, source), _markdown(source, root))
        if page := files.get_file_from_path(address):
            page.content_string = text
        else:
            files.append(File.generated(config, address, content=text, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def _in_site(path: Path, docs: Path) -> bool:
    """mkdocs.yml leaves out the build's own Python files."""
    return path.is_relative_to(docs) and path.suffix != ".py"


def _address(path: Path, docs: Path) -> Path:
    """Where a path of the repository lies in the site."""
    if _in_site(path, docs):
        return path.relative_to(docs)
    if path == docs.parent / "README.md":
        return Path("index.md")
    address = "repository" / path.relative_to(docs.parent)
    return address if path.suffix in (".md", *_PICTURES) else address.with_name(f"{address.name}.md")


def _markdown(path: Path, root: Path) -> str:
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    title = f"# `{path.relative_to(root).as_posix()}`\n\n"
    if path.is_dir():
        names = sorted(file.name for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
        return title + "".join(f"- [`{name}`]({name})\n" for name in names)
    fence = "`" * 6  # longer than any in the file
    return f"{title}{fence}{path.suffix[1:] or 'text'}\n{path.read_text(encoding='utf-8').rstrip()}\n{fence}\n"
