"""The manual's commands and snippets run, on the example data under the names that it uses."""

import re
import shlex
import shutil

import pytest

import bigalign
from bigalign.cli.arguments import build_parser, parse
from tests.support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("downloads"), ROOT / "examples/data"
    for language in ("es", "en"):
        shutil.copy(data / f"{language}.vec.gz", folder / f"cc.{language}.300.vec.gz")
    for name in ("es-en.txt", "es-en.test.txt"):
        shutil.copy(data / "es-en.txt", folder / name)
    english = bigalign.open(data / "en.vec.gz")
    words, vectors = list(english.words), english.to_numpy()
    bigalign.convert(bigalign.from_arrays(words[:4000], vectors[:4000, :80]), folder / "old.vec")
    bigalign.convert(bigalign.from_arrays(words[50:], vectors[50:, 10:90]), folder / "new.vec")
    (folder / "ratings.tsv").write_text("dog\tcat\t8\ndog\tcar\t2\nman\twoman\t7\n")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_shows_runs(page, downloads):
    shutil.copytree(downloads, ".", dirs_exist_ok=True)
    text, printed = page.read_text(), ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, {})
        elif language == "text":
            assert block in printed
        for line in re.findall(r"^bigalign (.*)", block, re.MULTILINE):
            arguments = shlex.split(line, comments=True)
            if "://" in line:
                assert parse(arguments).verb == arguments[0]
            else:
                done = cli("", *arguments)
                assert done.status == 0, f"{line}: {done.err}"
                printed += done.out
    for link, anchor in re.findall(r"\]\(([\w/.-]+)#?([\w-]*)\)", text):
        assert (page.parent / link).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / link).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_reference_names_every_flag_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    verbs = build_parser()._subparsers._group_actions[0].choices.values()
    flags = {flag for verb in verbs for flag in re.findall(r"--[a-z-]+\b", verb.format_help())}
    assert [name for name in [*flags - {"--help"}, *dir(bigalign)] if name not in reference] == []
