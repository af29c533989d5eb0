"""Each command's arguments. The work is done in the `cli` module of the same name, which is imported lazily."""
