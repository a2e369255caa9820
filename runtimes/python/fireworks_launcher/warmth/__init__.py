"""Does once, for the base snapshot, the part of HTTP and TLS that is the same for every action."""
