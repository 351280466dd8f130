"""The manual's commands work as printed, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from xml.etree import ElementTree

import pytest
import yaml
from projects import ROOT, Project

NO_COMPILER = {"TORCHDYNAMO_DISABLE": "1"}  # torch.compile would take longer than all the rest
FIGURE = re.compile(r"\d[\d.,]*(e-?\d+)?(\s[µnm]?s\b)?")


def transcript(page):
    """Each command of the page's console blocks, with the output that the page shows for it."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)


def has_lines(said, shown):
    """Figures and spacing may differ, lines and their ends may be left out, and "…" is anything."""

    def words(line):
        return "".join(FIGURE.sub("#", line).split())

    lines = [words(line) for line in said.splitlines()]
    patterns = [".*".join(map(re.escape, words(line).split("…"))) for line in shown.splitlines()]
    return all(any(re.match(each, line) for line in lines) for each in patterns)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The variables with which commands use an installed wheel in place of the checkout."""
    if not shutil.which("uv"):
        pytest.skip("needs uv")
    built = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "-q", "--wheel", "-o", built, ROOT], check=True)
    install = ["uv", "pip", "install", "-q", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", built / "site", *built.glob("*.whl")], check=True)
    return {"PYTHONPATH": str(built / "site")}


@pytest.fixture(scope="module")
def followed(wheel, tmp_path_factory):
    """The tutorial's project at its end, and what each command said."""
    pytest.importorskip("torch"), pytest.importorskip("triton")
    project, said = Project(tmp_path_factory.mktemp("tutorial")), {}
    shutil.copytree(ROOT / "examples", project.folder / "examples")
    for command, shown in transcript("docs/tutorial.md"):
        if command == "kernelsweep run":
            project.write("config/config.yaml", "suite: smoke")  # in half the time
            project.borrow_ceilings()
        said[command] = project.shell(command, int("wrong" in shown), **wheel, **NO_COMPILER)
        project = Project(project.folder / command.partition("&& cd ")[2])
    return project, said


@pytest.mark.parametrize("page", ["docs/tutorial.md", "README.md"])
def test_a_page_shows_what_its_commands_say(followed, page):
    _, said = followed
    commands = dict(transcript(page))
    assert commands and list(commands) == [each for each in said if each in commands]
    for command, shown in commands.items():
        assert has_lines(said[command], shown), said[command]


def test_both_starters_are_right_and_can_be_exported(followed, wheel):
    project, _ = followed
    summary = project.table("summary")
    assert set(summary.query("status == 'ok'").implementation) == {"openmp", "library"}
    messages = summary.query("operation == 'scale_triton'").message
    assert "sm_90a, and right in the interpreter" in messages.iloc[0]
    assert (project.folder / "reports/index.html").exists()
    assert "winners.h" in project.command("export", env=wheel)


def test_a_kernel_that_was_only_compiled_is_outdated_once_it_is_edited(followed, wheel, project):
    shutil.copytree(followed[0].folder, project.folder, dirs_exist_ok=True)
    assert "outdated" not in project.command("compare", "results", "results", env=wheel)
    for file in ("scale_triton/kernel.py", "scale/plain.cu"):
        with (project.folder / "kernels" / file).open("a") as source:
            source.write("\nedited = 1\n")
        said = project.command("compare", "results", "results", status=2, env=wheel)
        assert re.search(rf"outdated +{file.partition('/')[0]} ", said)


def test_the_wheel_has_the_workflow_and_the_operations(project, wheel):
    assert "vector_add" in project.command("list", "vector_add", env=wheel)
    where = project.shell("python -c 'import kernelsweep; print(kernelsweep.SNAKEFILE)'", **wheel)
    assert where.startswith(wheel["PYTHONPATH"])


def test_the_extra_torch_brings_what_pytorch_builds_extensions_with(wheel):
    (installed,) = distributions(name="kernelsweep", path=[wheel["PYTHONPATH"]])
    own = [each for each in installed.requires if each.endswith("extra == 'torch'")]
    assert {re.match(r"\w+", each)[0] for each in own} >= {"torch", "ninja", "setuptools"}


def test_the_version_is_the_changelogs_newest(project, wheel):
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert project.command("--version", env=wheel).split() == ["kernelsweep", newest]


def test_the_manual_leads_from_nothing_to_both_gates(project):
    page = (ROOT / "docs/gate.md").read_text()
    github, gitlab = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    project.shell(re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1])
    project.write("config/config.yaml", "suite: smoke\nbudget: 1\n")
    base = project.shell("git commit -qam small && git rev-parse HEAD").strip()
    project.edit("kernels/scale/openmp.c", "// WIDTH", "//\n// WIDTH")
    project.shell("git commit -am comment")

    steps = [step["run"] for step in github["jobs"]["kernels"]["steps"] if "run" in step]
    project.shell("\n".join(steps), GITHUB_STEP_SUMMARY="summary.md")
    assert "no regression" in (project.folder / "summary.md").read_text()

    project.shell("git clean -f")
    job = gitlab["kernels"]
    project.shell("\n".join(job["script"]), CI_MERGE_REQUEST_DIFF_BASE_SHA=base)
    report = ElementTree.parse(project.folder / job["artifacts"]["reports"]["junit"]).getroot()
    assert report.get("failures") == "0" and int(report.get("tests")) > int(report.get("skipped"))
    assert "identical code" in (project.folder / job["artifacts"]["paths"][0]).read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_links_lead_to_a_file_and_a_heading():
    patterns = "*.md", "docs/*.md", "[!.]*/README.md", "kernels/*/README.md"
    broken = []
    for page in {page for pattern in patterns for page in ROOT.glob(pattern)}:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {name}#{anchor}")
    assert broken == []
