"""The parts of report.html that both tasks use."""
