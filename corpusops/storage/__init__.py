"""Where bytes live. A location is an absolute local path or a URL."""
