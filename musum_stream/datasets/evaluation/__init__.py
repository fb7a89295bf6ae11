"""Testing whether a task on a labelled collection survives summarizing."""
