"""Files and streams to pixels and camera poses."""
