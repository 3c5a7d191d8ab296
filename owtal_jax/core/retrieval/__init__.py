"""Frames scored against text or an example, and one index of many videos."""
