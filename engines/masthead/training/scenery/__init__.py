"""Builds and draws the random 3D scenes that `data.generated` turns into labelled images."""
