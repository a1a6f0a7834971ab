"""Policies as programs that run without shortmem, and as Graphviz graphs.

`program` flattens a policy into tables, once. A template for each language then spells out the
tables, and the few steps that read them.
"""
