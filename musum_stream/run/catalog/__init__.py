"""Recognising audio that a state or an archive already holds, so that none counts twice."""
