"""Decisions without I/O: numbers and the time go in, findings come out."""
