"""Scores the LiDAR-camera detector on simulated water and on labelled scans."""
