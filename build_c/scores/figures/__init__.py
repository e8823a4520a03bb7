"""From results to scores, with their intervals and conditions."""
