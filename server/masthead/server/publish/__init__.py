"""Holds the newest scene, and serves it to planners and watchers."""
