"""Sorts the options of `jitinject record` into ours and those that go to perf."""

from typing import TYPE_CHECKING

import click

from jitinject.support.errors import JitinjectError

if TYPE_CHECKING:
    from jitinject.capture.options import Grammar


class PassingThrough(click.Command):
    """Reads our options and perf's by one grammar, since they may share a word, as in `-ag`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from jitinject.capture.options import split
        from jitinject.capture.perf import find_perf

        try:
            perfs = find_perf().grammar
        except JitinjectError:  # `--help` must work all the same, and `record` says it again
            perfs = {}
        ours = self._grammar(ctx)
        given, command = split(args, {**perfs, **ours}, exact=ours.keys() - perfs.keys())
        ctx.meta["perf_options"] = [option for option in given if option.name not in ours]
        words = [option.word for option in given if option.name in ours]
        return super().parse_args(ctx, [*words, "--", *command] if command else words)

    def _grammar(self, ctx: click.Context) -> "Grammar":
        from jitinject.capture.options import Declaration, TakesValue

        grammar: Grammar = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option):
                value = TakesValue.NONE if option.is_flag or option.count else TakesValue.REQUIRED
                for names in (option.opts, option.secondary_opts):
                    grammar |= {name: Declaration(max(names, key=len), value) for name in names}
        return grammar
