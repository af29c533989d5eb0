"""Scenes for people: a table for the terminal, and a picture. The table needs only the base install."""
