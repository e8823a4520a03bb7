"""Where a source's files lie: folders, archives and the Hub."""
