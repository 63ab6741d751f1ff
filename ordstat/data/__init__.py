"""From the data as people have it to clean arrays."""
