"""Summarizing every track of a collection into a folder."""
