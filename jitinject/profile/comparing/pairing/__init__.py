"""Finds which functions of two versions of a program are the same, whatever an edit did to names.

`files` matches the source files, `functions` gathers what is known of each function, and `rules`
decides. It asks `stretches` where a function may have moved, and `edits` which files have changed.
"""
