"""How far the totals of javac's largest methods are from those of Java's own profiler."""

from statistics import median

from benchmarks.tables import Table
from benchmarks.timing import tidied
from fixtures import java_compiler
from tests.harness import java

JDKS = ("system", "jdk-newest")
PACKAGES = ("java/util/regex/", "java/util/stream/")
METHODS = 40


def prepare(inputs, choice):
    def make(folder):
        (folder / "command").write_text("\0".join(java_compiler.javac_arguments(folder, PACKAGES)))

    return inputs.made("beside JFR", make)


def measure(inputs, choice, rounds):
    table = Table("JVM", "JFR's samples", "median difference", "largest")
    folder = prepare(inputs, choice)
    arguments = (folder / "command").read_text().split("\0")
    for name in filter(choice.wants, JDKS):
        ours, theirs = [], []
        for _ in range(rounds):
            with tidied(folder):
                compared = java.beside_flight_recorder(java_compiler.jdk(name), arguments, folder)
            ours += compared.ours
            theirs += compared.theirs
        totals = java.totals(ours)
        largest = java.totals(theirs).most_common(METHODS)
        points = [abs(totals[method] - total) for method, total in largest]
        table.row(name, f"{len(theirs):,}", f"{median(points):.1f}", f"{max(points):.1f}")
