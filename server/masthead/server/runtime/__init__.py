"""What keeps the process running: threads, the watchdog, ports, credentials and metrics."""
