"""The names of Java methods, which each writer spells in its own way.

jitinject's agent    java.util.HashMap.get
perf's agent         Ljava/util/HashMap;get(Ljava/lang/Object;)Ljava/lang/Object;
perf-map-agent       Ljava/util/HashMap;::get
the JVM's perf map   java.lang.Object java.util.HashMap.get(java.lang.Object)
"""

import re

_DESCRIPTOR = re.compile(rb"L(?P<owner>[^;]+);(?:::)?(?P<method>[^(;]+)(?:\((?P<takes>.*)\)\S+)?")
_PARAMETER = re.compile(rb"(\[{0,255})(?:([BCDFIJSZ])|L([^;]+);?)")
_PRIMITIVES = {
    b"B": b"byte",
    b"C": b"char",
    b"D": b"double",
    b"F": b"float",
    b"I": b"int",
    b"J": b"long",
    b"S": b"short",
    b"Z": b"boolean",
}
_RETURN_TYPE = re.compile(rb"^[^ (]+ (?=[^ (.]+\.[^(]+\()")

_OF_THIS_RUN = re.compile(
    rb"""
    (?=[.$(@\d]) (?:                       # most places are ruled out at once
      \.(?:0x[0-9a-f]+|\d+)(?=[.,)\[])     # a hidden class's address; its hash before JDK 15
    | (?<=\$\$Lambda)\$\d+                 # before JDK 21, the JVM counts its lambdas
    | (?<=\$Proxy)\d+ | (?<=jdk\.proxy)\d+
    | (?<=GeneratedMethodAccessor)\d+ | (?<=ConstructorAccessor)\d+
    | (?<=CGLIB)\$\$[0-9a-f]+ | (?<=\$HibernateProxy)\$\w{8} | (?<=\$ByteBuddy)\$\w{8}
    | (?<=adapters)\(0x[0-9a-f]*\)         # the perf map has them all under one name
    | @0x[0-9a-f]+$                        # JDK 8 adds an adapter's address
    )""",
    re.VERBOSE,
)


def stable_name(name: bytes) -> bytes:
    """`package.Class.method`, with the parameters' types where the writer gives them.

    A lambda's body is a method such as `Main.lambda$run$0`, numbered by the compiler. The classes
    `Main$$Lambda` that call those bodies differ only in what changes from run to run, and merge.
    """
    if found := _DESCRIPTOR.fullmatch(name):
        name = found["owner"] + b"." + found["method"]
        if found["takes"] is not None:
            name += b"(" + b", ".join(_parameters(found["takes"])) + b")"
    else:
        name = _RETURN_TYPE.sub(b"", name)
    if b"." in name:  # else a stub, such as "I2C/C2I adapters"
        name = name.replace(b"/", b".")
    return _OF_THIS_RUN.sub(b"", name)


def _parameters(descriptor: bytes) -> list[bytes]:
    return [
        (_PRIMITIVES[letter] if letter else reference) + b"[]" * len(dimensions)
        for dimensions, letter, reference in _PARAMETER.findall(descriptor)
    ]
