"""Running a network: devices, batch plans, inference and export. Nothing here trains."""
