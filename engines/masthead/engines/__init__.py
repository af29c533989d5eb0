"""The place for model bundles and inference runtimes. Masthead runs no model yet."""
