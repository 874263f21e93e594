"""The operating system's side of a process: the watchdog, the CPU count and PID 1.

It imports nothing of ours.
"""
