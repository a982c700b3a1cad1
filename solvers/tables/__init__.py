"""Reads users' tables, works out what their columns mean, and writes tables for output.

A file or a frame becomes `Cells`. A `Table` finds their header and reads their numbers. `Roles`
records what each column is for, and gives a typed `Dataset`. A `Sheet` is a table for output.
"""
