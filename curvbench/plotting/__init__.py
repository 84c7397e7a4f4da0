"""Fields drawn on surfaces."""
