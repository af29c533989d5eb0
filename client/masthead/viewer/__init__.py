"""Displays scenes as a terminal table, a picture or a web page. The table needs only the base install."""
