"""Answers to grades."""
