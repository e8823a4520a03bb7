"""Results files and anyone's tables become one long DataFrame, and from that come tables, plots and the report."""
