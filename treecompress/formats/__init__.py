"""Grammar files of other tools."""
