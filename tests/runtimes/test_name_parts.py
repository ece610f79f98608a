"""How the names of each runtime are split, and shown."""

import pytest

from jitinject.profile.spelling import spelling_of
from jitinject.runtimes.name_parts import parts_of

DICTIONARY = "class [System.Collections]System.Collections.Generic.Dictionary`2<string,int32>"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (
            "java.util.Map$Entry.get(java.lang.Object, int[])",
            "java.util|Map$Entry.get|(Object, int[])|",
        ),
        ("Ljava/util/Map;<init>(I)V", "java.util|Map.<init>|(int)|"),
        ("void java/util/Map.<init>(int)", "java.util|Map.<init>|(int)|"),
        ("MainKt.adds two numbers()", "|MainKt.adds two numbers|()|"),
        (
            f"instance {DICTIONARY} [App] Shop.Billing.Invoices::Reconcile()",
            "Shop.Billing|Invoices.Reconcile|()|",
        ),
        (
            f"instance void [Lib] A.List`1[System.__Canon]::Add({DICTIONARY})",
            "A|List.Add|(Dictionary<string,int32>)|",
        ),
        ("instance void [App] Cart::.ctor()", "|Cart.ctor|()|"),
        ("System.List`1<int>:Add (int)", "System|List.Add|(int)|"),
        ("JS:Cart.add /srv/my app/cart.js:2:14", "|Cart.add||my app/cart.js:2:14"),
        ("JS:GET /users /srv/a.js:2:14", "|GET /users||srv/a.js:2:14"),
        ("JS: /srv/lib/index.js:2:14", "|(anonymous) lib/index.js:2:14||"),
        ("JS:a::f(int)-2", "|a::f|(int)|"),
        ("py::Cart.add.<locals>.inner:/srv/cart.py", "|Cart.add.<locals>.inner||srv/cart.py"),
        ("py::<module>:/srv/cart.py", "|<module> cart.py||"),
        ("JSC: spin#BCFUJO", "|spin||"),
        ("[JIT] block in <main>@a.rb:5", "|block in <main>||a.rb:5"),
        ("JIT$Cart::add", "|Cart::add||"),
        ("hot:fib/1", "|hot:fib/1||"),
        ("I2C/C2I adapters", "|I2C/C2I adapters||"),
        ("[stack cut: copy too short]", "|[stack cut: copy too short]||"),
    ],
)
def test_a_methods_parts(name, shown):
    spelled = spelling_of(name, "")
    assert "|".join([spelled.package, spelled.short, spelled.parameters, spelled.place]) == shown


@pytest.mark.parametrize(
    ("name", "package", "short"),
    [
        ("v8::internal::Heap::Grow", "v8::internal", "Heap::Grow"),
        ("std::map<a::b, c::d>::operator<", "std", "map<a::b, c::d>::operator<"),
        ("<a::B as c::D>::run", "", "<a::B as c::D>::run"),
        ("example.org/shop/cart.(*Cart).Add", "example.org/shop/cart", "(*Cart).Add"),
        ("parse.cold", "", "parse.cold"),
        ("[libc.so.6]", "", "[libc.so.6]"),
    ],
)
def test_a_native_functions_parts(name, package, short):
    assert spelling_of(name, "binary")[:4:3] == (name, package)
    assert spelling_of(name, "binary").short == short


def test_functions_that_are_made_at_run_time_share_their_names():
    shared = ["JS:anonymous :1:20", "JS:f evalmachine.<anonymous>:1:1", "Main$$Lambda.run"]
    own = ["JS:f /a.js:1:1", "JS:f node:fs:1:1", "JS:f a.js:1:1", "Main.lambda$run$0"]
    assert [name for name in (*shared, *own) if parts_of(name).may_be_shared] == shared
