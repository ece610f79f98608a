"""Where `record` finds the options with which a JVM refuses an agent."""

import pytest

from jitinject.runtimes.jvm.clashes import clashing_option

ARCHIVING = "-XX:ArchiveClassesAtExit"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "options").write_text(f"-Xmx1g\n{ARCHIVING}=app.jsa\n")
    (tmp_path / "commented").write_text(f"  # {ARCHIVING}=app.jsa\n")
    (tmp_path / "start").write_text("#!/bin/sh\nexec java @options -jar app.jar\n")


@pytest.mark.parametrize(
    ("command", "environment", "found"),
    [
        (f"java {ARCHIVING}=a.jsa App", {}, ARCHIVING),
        (f"javac -J{ARCHIVING}=a.jsa", {}, ARCHIVING),
        ("java -Xshare:dump", {}, "-Xshare:dump"),
        ("java -XX:+AutoCreateSharedArchive App", {}, "-XX:+AutoCreateSharedArchive"),
        ("java -XX:AOTCacheOutput=a.aot App", {}, "-XX:AOTCacheOutput"),
        ("java -XX:AOTMode=record App", {}, "-XX:AOTMode=record"),
        ("java @options App", {}, ARCHIVING),
        ("java -XX:VMOptionsFile=options App", {}, ARCHIVING),
        ("./start", {}, ARCHIVING),
        ("gradle", {"GRADLE_OPTS": f"{ARCHIVING}=a.jsa"}, ARCHIVING),
        ("java App", {"JDK_JAVA_OPTIONS": "@options"}, ARCHIVING),
        ("java -XX:SharedArchiveFile=a.jsa -XX:AOTCache=a.aot -Xshare:on App", {}, None),
        ("java -XX:-AutoCreateSharedArchive @commented @missing @/dev/zero App", {}, None),
    ],
)
def test_options_that_forbid_an_agent_are_found(command, environment, found):
    assert clashing_option(command.split(), environment) == found
