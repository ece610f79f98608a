"""Finds which functions of two versions of a program are the same, whatever an edit did to names.

`files` matches the source files, `functions` gathers what is known of each function, and `rules`
decides. `stretches` predicts where a function has moved from the functions around it.
"""
