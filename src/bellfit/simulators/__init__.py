"""The access protocols (offline, online, resets, generative, expert), their counter and their adapters."""
