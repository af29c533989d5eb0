"""The `masthead.v1` API: the .proto files and the code that `make proto` generates from them."""
