"""Missions in closed loop: the simulator feeds a daemon, and the reference planner steers by its scenes."""
