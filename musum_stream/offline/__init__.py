"""Whole collections: batches of summaries, and the test of whether a task survives them."""
