"""Each command's arguments. The work is in the `cli` module of the same name, which is imported late."""
