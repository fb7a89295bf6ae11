"""Audio from files, folders and pipes."""
