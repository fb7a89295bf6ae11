"""Alerts: their kinds, how each is detected, and how people and commands are told."""
