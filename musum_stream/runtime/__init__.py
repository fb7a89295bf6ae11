"""The process that we run in: its threads, children, cores, open files and allocator."""
