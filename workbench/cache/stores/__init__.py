"""Storage for the cache: the interface, a store in a folder, and a store in Redis."""
