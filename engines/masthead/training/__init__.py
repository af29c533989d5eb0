"""The place for training code, which the daemon never imports. Masthead trains no model yet."""
