"""The command line: one module a command. Each imports its work only when it runs."""
